"""The learning rate, as a function of the number of steps taken."""

import math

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
