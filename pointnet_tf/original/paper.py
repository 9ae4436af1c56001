"""The paper's ModelNet40 data and scores, and a score of ours beside them."""

import dataclasses
from typing import Any

from pointnet_tf.tasks.scores import Scores

ACCURACY, CLASS_ACCURACY = 0.892, 0.862  # Qi, Su, Mo and Guibas 2017, Table 1
TRAINING_SHAPES, TEST_SHAPES, STORED_POINTS = 9840, 2468, 2048
DECAY_STEP = 200_000  # shapes seen between steps of the original's schedules
# The same in epochs of the original's training set for each task: ModelNet40, ShapeNetPart, and about 20,000 blocks.
EPOCHS_A_DECAY = dict.fromkeys(("classify", "regress"), DECAY_STEP / TRAINING_SHAPES) | {
    "parts": 16_881 * 20 / 12_137,
    "scenes": 300_000 / 20_000,
}
BN_DECAY_SLOWDOWN = {"parts": 2}  # part_seg steps batch norm's decay half as often as the rate


@dataclasses.dataclass(frozen=True)
class Comparison:
    scores: Scores
    differences: list[str]

    def report(self) -> list[str]:
        rows = (
            ("accuracy", self.scores.accuracy, self.scores.accuracy_interval, ACCURACY),
            ("class average", self.scores.class_accuracy, self.scores.class_accuracy_interval, CLASS_ACCURACY),
        )
        lines = ["", f"{'ModelNet40':<15}{'here (95% interval)':<24}the paper"]
        for name, ours, (low, high), theirs in rows:
            lines.append(f"{name:<15}{f'{ours:.1%} ({100 * low:.1f} to {100 * high:.1f})':<24}{theirs:.1%}")
        if not self.differences:
            return [*lines, "No difference was found from the setup of the paper's code."]
        return [*lines, "Set against the setup of the paper's code:", *(f"  - {line}" for line in self.differences)]

    def as_json(self) -> dict[str, Any]:
        return {"accuracy": ACCURACY, "class_accuracy": CLASS_ACCURACY, "differences": self.differences}
