"""The folded network in `keras.ops`, for XLA."""

from keras import ops

from pointnet_tf import kernels
from pointnet_tf.geometry import Array
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.inference import Folded, Network


class TiledNetwork(Network):
    """Takes the wide layers a cache-sized tile at a time, as training does."""

    def __init__(self, spec: ModelSpec, folded: Folded) -> None:
        super().__init__(spec, folded, ops)

    def wide(self, net: Array, scope: str) -> Array:
        kernel, bias = self.folded[scope]
        return kernels.largest(net, ops.transpose(kernel)) + bias
