"""The folded network in `keras.ops`, divided so that XLA keeps its work in cache."""

from keras import ops

from pointnet_tf import kernels
from pointnet_tf.geometry import Array
from pointnet_tf.inference import Folded, Network, Stage, Transforms
from pointnet_tf.spec import ModelSpec


class TiledNetwork(Network):
    """Takes each stage over one tile of one cloud at a time, so its memory does not grow with the batch."""

    def __init__(self, spec: ModelSpec, folded: Folded) -> None:
        super().__init__(spec, folded, ops)

    def pool(self, stage: Stage, points: Array, transforms: Transforms) -> Array:
        points, size = kernels.filled_up(points, 1)
        batch, count, width = ops.shape(points)
        tiles = count // size

        def pool_tile(index: Array) -> Array:
            cloud = index // tiles
            tile = ops.slice(points, (cloud, index % tiles * size, 0), (1, size, width))[0]
            return self.wide(*stage(self, tile, {name: matrices[cloud] for name, matrices in transforms.items()}))

        tops = ops.map(pool_tile, ops.arange(batch * tiles))
        return ops.max(ops.reshape(tops, (batch, tiles, tops.shape[-1])), axis=1)
