"""A small PointNet on features of each point's neighbourhood, which `ModelSpec` puts after the point's own values."""

from typing import Any

from keras import ops

from pointnet_tf import tf_util


def get_model(
    points: Any,
    num_outputs: int,
    task: str = "parts",
    category: Any = None,
    bn_decay: Any = None,
    activation: str = "relu",
) -> Any:
    """Described points [B, N, F], and any one-hot `category` -> logits [B, N, num_outputs]."""
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation}
    net = tf_util.input_conv(points, 128, "conv1", **shared)  # [B, N, 128]
    net = tf_util.conv1d(net, 64, 1, "conv2", bn=True, **shared)  # [B, N, 64]
    if task == "scenes":  # a mean is the same for a few points of a block, as in training, and for all of them
        whole = ops.mean(tf_util.conv1d(net, 64, 1, "conv3", bn=True, **shared), axis=1)
    else:
        whole = tf_util.conv_max_pool(net, 128, "conv3", **shared)  # [B, 128], the global feature
    whole = whole if category is None else ops.concatenate([whole, category], axis=-1)
    net = tf_util.conv_with_global(net, whole, 128, "seg_conv1", **shared)  # [B, N, 128]
    net = tf_util.conv1d(net, 64, 1, "seg_conv2", bn=True, **shared)  # [B, N, 64]
    return tf_util.conv1d(net, num_outputs, 1, "seg_conv3", activation_fn=None, dtype="float32")
