"""The learning rate and batch norm's decay, as functions of the number of steps taken."""

import math
from typing import Any

from keras import ops
from keras.optimizers.schedules import LearningRateSchedule

from pointnet_tf import layers
from pointnet_tf.geometry import Array
from pointnet_tf.training.settings import Settings

LOWEST_RATE = 1e-5
WARM_UP = 0.05  # of a cosine schedule's steps


def learning_rate(settings: Settings, step: int, batch_size: int, total_steps: int) -> float:
    if settings.schedule == "cosine":
        done = (step + 0.5) / total_steps
        return settings.learning_rate * min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
    assert settings.decay_step
    rate = settings.learning_rate * settings.decay_rate ** (step * batch_size // settings.decay_step)
    return max(rate, min(LOWEST_RATE, settings.learning_rate))


@layers.serializable
class BatchNormDecay(LearningRateSchedule):
    """The original's schedule, for any `bn_decay` argument: min(0.99, 1 - 0.5 * 0.5 ** (shapes seen // decay_step))."""

    def __init__(self, decay_step: int = 200_000, batch_size: int = 32) -> None:
        self.decay_step, self.batch_size = decay_step, batch_size

    def __call__(self, step: Array) -> Array:
        # It halves six times before it meets the cap. Whole steps keep that exact where a count of shapes overflows.
        starts = [min(-(-halving * self.decay_step // self.batch_size), 2**31 - 1) for halving in range(1, 7)]
        halvings = ops.sum(ops.cast(ops.cast(step, "int32") >= ops.array(starts, "int32"), "float32"))
        return ops.minimum(0.99, 1 - 0.5 * ops.power(0.5, halvings))

    def get_config(self) -> dict[str, Any]:
        return {"decay_step": self.decay_step, "batch_size": self.batch_size}
