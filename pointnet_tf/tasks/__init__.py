"""What a model's outputs mean. A task owns its targets, loss, metrics, output heads and prediction type.

Training, scoring, prediction and the exports reach them only through `task_of`. A new task is a class with the methods
of `Classify`, named in `TASKS`.
"""

from pointnet_tf.geometry.spec import ModelSpec, check_choice
from pointnet_tf.tasks.classify import Classify

TASKS = {"classify": Classify}
Task = Classify


def task_of(spec: ModelSpec) -> Task:
    check_choice("the model's task", spec.task, tuple(TASKS))
    return TASKS[spec.task](spec.class_names)
