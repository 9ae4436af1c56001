"""A small PointNet on features of each point's neighbourhood, which `ModelSpec` puts after the point's own values."""

from typing import Any

from keras import ops

from pointnet_tf import tf_util


def get_model(
    points: Any,
    num_outputs: int,
    task: str = "classify",
    category: Any = None,
    bn_decay: Any = None,
    activation: str = "relu",
    keep_prob: float = 0.7,
) -> Any:
    """Described anchors or points [B, N, F] -> logits [B, num_outputs] or, with any one-hot `category`, [B, N, ...]."""
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation}
    net = tf_util.input_conv(points, 128, "conv1", **shared)  # [B, N, 128]
    if task in ("classify", "regress"):
        net = tf_util.conv1d(net, 128, 1, "conv2", bn=True, **shared)
        net = tf_util.conv_max_pool(net, 1024, "conv3", **shared)  # [B, 1024], the global feature
        for number, units in ((1, 512), (2, 256)):
            net = tf_util.fully_connected(net, units, f"fc{number}", bn=True, **shared)  # [B, units]
            net = tf_util.dropout(net, scope=f"dp{number}", keep_prob=keep_prob)
        return tf_util.fully_connected(net, num_outputs, "fc3", activation_fn=None, dtype="float32")
    net = tf_util.conv1d(net, 64, 1, "conv2", bn=True, **shared)  # [B, N, 64]
    if task == "scenes":  # a mean is the same for a few points of a block, as in training, and for all of them
        whole = ops.mean(tf_util.conv1d(net, 64, 1, "conv3", bn=True, **shared), axis=1)
    else:
        whole = tf_util.conv_max_pool(net, 128, "conv3", **shared)  # [B, 128], the global feature
    whole = whole if category is None else ops.concatenate([whole, category], axis=-1)
    net = tf_util.conv_with_global(net, whole, 128, "seg_conv1", **shared)  # [B, N, 128]
    net = tf_util.conv1d(net, 64, 1, "seg_conv2", bn=True, **shared)  # [B, N, 64]
    return tf_util.conv1d(net, num_outputs, 1, "seg_conv3", activation_fn=None, dtype="float32")
