"""What a model's outputs mean. A task owns its targets, loss, metrics, output heads and prediction type.

Training, scoring, prediction and the exports reach them only through `task_of`.
"""

from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.tasks.classify import Classify
from pointnet_tf.tasks.regress import Regress
from pointnet_tf.tasks.segment import Segment


def task_of(spec: ModelSpec) -> Classify:
    return (Segment if spec.labels_points else Regress if spec.task == "regress" else Classify)(spec)
