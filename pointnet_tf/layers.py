"""The original's schedule for `bn_decay`, under the name that the manual gives it."""

from pointnet_tf.nn.batch_norm import BatchNormDecay

__all__ = ["BatchNormDecay"]
