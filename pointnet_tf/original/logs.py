"""The lines that the original's two logs share."""

from collections.abc import Mapping

from pointnet_tf.tasks.point_scores import PointScores
from pointnet_tf.tasks.regress import ValueScores
from pointnet_tf.tasks.scores import Scores


def namespace_line(flags: Mapping[str, object]) -> str:
    return f"Namespace({', '.join(f'{name}={value!r}' for name, value in sorted(flags.items()))})"


def score_lines(scores: Scores | PointScores | ValueScores) -> list[str]:
    if isinstance(scores, ValueScores):
        return [
            f"eval mean loss: {scores.loss:f}",
            *([] if scores.mean_r2 is None else [f"eval r2: {scores.mean_r2:f}"]),
        ]
    return [
        f"eval mean loss: {scores.loss:f}",
        f"eval accuracy: {scores.accuracy:f}",
        f"eval avg class acc: {scores.class_accuracy:f}",
        *([f"eval mean IoU: {scores.miou:f}"] if isinstance(scores, PointScores) else []),
    ]
