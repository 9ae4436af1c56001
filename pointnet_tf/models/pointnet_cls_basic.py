"""The paper's classifier without its T-Nets, and with one dropout."""

from typing import Any

from pointnet_tf import tf_util


def get_model(
    points: Any, num_outputs: int, bn_decay: Any = None, activation: str = "relu", keep_prob: float = 0.7
) -> Any:
    """Points [B, N, C], normalised and with y up -> logits [B, num_outputs]."""
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation}
    net = tf_util.input_conv(points, 64, "conv1", **shared)  # [B, N, 64]
    for scope, units in (("conv2", 64), ("conv3", 64), ("conv4", 128)):
        net = tf_util.conv1d(net, units, 1, scope, bn=True, **shared)  # [B, N, units]
    net = tf_util.conv_max_pool(net, 1024, "conv5", **shared)  # [B, 1024], the global feature
    for scope, units in (("fc1", 512), ("fc2", 256)):
        net = tf_util.fully_connected(net, units, scope, bn=True, **shared)  # [B, units]
    net = tf_util.dropout(net, scope="dp2", keep_prob=keep_prob)
    return tf_util.fully_connected(net, num_outputs, "fc3", activation_fn=None, dtype="float32")
