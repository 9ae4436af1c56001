"""The layers that end a T-Net and apply its matrix, and the penalty on that matrix."""

from typing import Any

import keras
from keras import ops

from pointnet_tf.geometry import Array
from pointnet_tf.geometry.transforms import transform_leading
from pointnet_tf.graph.stored import Shape
from pointnet_tf.nn import replicas
from pointnet_tf.nn.backend import layers_in, serializable

ORIGINAL_BATCH_SIZE = 32


def orthogonality_penalty(transforms: Array) -> Array:
    """[B, K, K] -> [B]: how far each matrix is from a rotation, as half the squared Frobenius norm of TT' - I.

    The original sums this over a batch of 32. Here it is scaled by 32 and meant to be averaged, which is the same
    at that size and keeps its strength at any other, and on any number of replicas.
    """
    gram = ops.matmul(transforms, ops.swapaxes(transforms, -1, -2))
    error = gram - ops.eye(transforms.shape[-1], dtype=gram.dtype)
    return ORIGINAL_BATCH_SIZE / 2 * ops.sum(ops.square(error), axis=(-2, -1))


@serializable
class AddIdentity(keras.Layer):
    """[B, K * K] -> [B, K, K]: the identity plus a learnt offset, with the weighted penalty as a loss."""

    def __init__(self, K: int, reg_weight: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.K, self.reg_weight = K, reg_weight

    def call(self, offsets: Array) -> Array:
        transforms = ops.reshape(offsets, (-1, self.K, self.K)) + ops.eye(self.K, dtype=offsets.dtype)
        if self.reg_weight:
            self.add_loss(self.reg_weight * ops.mean(replicas.never_empty(orthogonality_penalty(transforms))))
        return transforms

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.K, self.K)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "K": self.K, "reg_weight": self.reg_weight}


@serializable
class ApplyTransform(keras.Layer):
    """Multiplies the first K channels of [B, N, C] by [B, K, K]. Colours and other channels pass by."""

    def call(self, points: Array, transforms: Array) -> Array:
        return transform_leading(points, transforms, ops)


def transform_heads(model: keras.Model) -> list[keras.Layer]:
    """The layers whose outputs become transforms, which are the last ones of the T-Nets."""
    return [layer.input._keras_history.operation for layer in layers_in(model, AddIdentity)]
