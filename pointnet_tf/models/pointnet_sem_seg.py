"""The original's network for scenes."""

from typing import Any

from pointnet_tf import tf_util


def get_model(
    points: Any, num_outputs: int, bn_decay: Any = None, activation: str = "relu", keep_prob: float = 0.7
) -> Any:
    """A block's points [B, N, C], about the middle of its ground and with y up -> logits [B, N, num_outputs]."""
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation}
    net = tf_util.input_conv(points, 64, "conv1", **shared)  # [B, N, 64]
    for scope, units in (("conv2", 64), ("conv3", 64), ("conv4", 128), ("conv5", 1024)):
        net = tf_util.conv1d(net, units, 1, scope, bn=True, **shared)  # [B, N, units]
    whole = tf_util.max_over_points(net, "maxpool1")  # [B, 1024], the global feature
    whole = tf_util.fully_connected(whole, 256, "fc1", bn=True, **shared)  # [B, 256]
    whole = tf_util.fully_connected(whole, 128, "fc2", bn=True, **shared)  # [B, 128]
    # The original gives these two no schedule, so their batch norm's decay is 0.9 throughout.
    net = tf_util.conv_with_global(net, whole, 512, "conv6", activation_fn=activation)  # [B, N, 512]
    net = tf_util.conv1d(net, 256, 1, "conv7", bn=True, activation_fn=activation)  # [B, N, 256]
    net = tf_util.dropout(net, scope="dp1", keep_prob=keep_prob)
    return tf_util.conv1d(net, num_outputs, 1, "conv8", activation_fn=None, dtype="float32")
