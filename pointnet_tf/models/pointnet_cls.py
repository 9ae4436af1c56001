"""The classifier of the paper's Figure 2. Copy this file, edit it, and train it with `--model FILE.py`."""

from typing import Any

from pointnet_tf import tf_util
from pointnet_tf.models.transform_nets import feature_transform_net, input_transform_net


def get_model(
    points: Any,
    num_outputs: int,
    bn_decay: Any = None,
    activation: str = "relu",
    keep_prob: float = 0.7,
    input_transform: bool = True,
    feature_transform: bool = True,
    reg_weight: float = 0.001,
    input_reg_weight: float = 0.0,
) -> Any:
    """Points [B, N, C], normalised and with y up -> logits [B, num_outputs]. The options are flags of `train`."""
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation}
    if input_transform:
        transform = input_transform_net(3, reg_weight=input_reg_weight, **shared)(points[..., :3])  # [B, 3, 3]
        points = tf_util.apply_transform(points, transform, "transformed_points")
    net = tf_util.input_conv(points, 64, "conv1", **shared)  # [B, N, 64]
    net = tf_util.conv1d(net, 64, 1, "conv2", bn=True, **shared)
    transform = None
    if feature_transform:
        transform = feature_transform_net(64, reg_weight=reg_weight, **shared)(net)  # [B, 64, 64]
    net = tf_util.transformed_conv(net, transform, 64, "conv3", **shared)
    net = tf_util.conv1d(net, 128, 1, "conv4", bn=True, **shared)  # [B, N, 128]
    net = tf_util.conv_max_pool(net, 1024, "conv5", **shared)  # [B, 1024], the global feature
    net = tf_util.fully_connected(net, 512, "fc1", bn=True, **shared)  # [B, 512]
    net = tf_util.dropout(net, scope="dp1", keep_prob=keep_prob)
    net = tf_util.fully_connected(net, 256, "fc2", bn=True, **shared)  # [B, 256]
    net = tf_util.dropout(net, scope="dp2", keep_prob=keep_prob)
    return tf_util.fully_connected(net, num_outputs, "fc3", activation_fn=None, dtype="float32")
