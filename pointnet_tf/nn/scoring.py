"""A Keras model as the function that the evaluator calls."""

import functools
from collections.abc import Callable

import keras
from keras import ops

from pointnet_tf.geometry import Array
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.nn import backend
from pointnet_tf.nn.wrapper import split_input


def compile_model(model: keras.Model, spec: ModelSpec) -> Callable[[], Callable]:
    """Compiles a float32 model once, for any values of its weights.

    Calling the result gives a function of the weights as they are then, from normalised clouds with y up and a
    `count` of their points to the logits and the batch's mean penalty.
    """
    describe, network = split_input(model, spec)

    @backend.jit
    def run(weights: list[list[Array]], clouds: Array, count: int | None) -> tuple[Array, Array]:
        features = describe(clouds, count, False)
        logits, _, penalties = network.stateless_call(*weights, features, training=False, return_losses=True)
        return logits, sum(penalties, ops.zeros(()))

    groups = (network.trainable_variables, network.non_trainable_variables)
    return lambda: functools.partial(run, [[ops.copy(one) for one in group] for group in groups])  # on this device
