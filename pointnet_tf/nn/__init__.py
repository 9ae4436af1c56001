"""The Keras layers behind `tf_util`, and what runs a model on Keras. Importing this registers every layer class."""

from pointnet_tf.nn import layers, transforms, wrapper

__all__ = ["layers", "transforms", "wrapper"]
