"""The original's network for the parts of objects, from the paper's Figure 9."""

from typing import Any

from keras import ops

from pointnet_tf import tf_util
from pointnet_tf.models.transform_nets import feature_transform_net, input_transform_net


def get_model(
    points: Any,
    num_outputs: int,
    category: Any = None,
    bn_decay: Any = None,
    activation: str = "relu",
    keep_prob: float = 0.8,
    input_transform: bool = True,
    feature_transform: bool = True,
    reg_weight: float = 0.001,
) -> Any:
    """Points [B, N, C], normalised and with y up, and any one-hot `category` -> logits [B, N, num_outputs]."""
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation}
    transform = None
    if input_transform:
        matrix = input_transform_net(3, widths=((64, 128, 1024), (128, 128)), **shared)(points[..., :3])  # [B, 3, 3]
        points = tf_util.apply_transform(points, matrix, "transformed_points")
    out1 = tf_util.input_conv(points, 64, "conv1", **shared)  # [B, N, 64]
    out2 = tf_util.conv1d(out1, 128, 1, "conv2", bn=True, **shared)  # [B, N, 128]
    out3 = tf_util.conv1d(out2, 128, 1, "conv3", bn=True, **shared)
    if feature_transform:
        transform = feature_transform_net(128, reg_weight=reg_weight, widths=((256, 1024), (512, 256)), **shared)(out3)
    out4 = tf_util.transformed_conv(out3, transform, 512, "conv4", **shared)  # [B, N, 512]
    out5 = tf_util.conv1d(out4, 2048, 1, "conv5", bn=True, **shared)  # [B, N, 2048]
    whole = tf_util.max_over_points(out5, "maxpool")  # [B, 2048], the global feature
    whole = whole if category is None else ops.concatenate([whole, category], axis=-1)
    net = tf_util.conv_with_global([out1, out2, out3, out4, out5], whole, 256, "seg_conv1", **shared)  # [B, N, 256]
    net = tf_util.dropout(net, scope="seg_dp1", keep_prob=keep_prob)
    net = tf_util.conv1d(net, 256, 1, "seg_conv2", bn=True, **shared)
    net = tf_util.dropout(net, scope="seg_dp2", keep_prob=keep_prob)
    net = tf_util.conv1d(net, 128, 1, "seg_conv3", bn=True, **shared)  # [B, N, 128]
    return tf_util.conv1d(net, num_outputs, 1, "seg_conv4", activation_fn=None, dtype="float32")
