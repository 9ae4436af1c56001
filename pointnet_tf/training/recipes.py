"""The named recipes: for each task, the settings that differ from those of the original's classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pointnet_tf.geometry.spec import NETWORKS_FOR
from pointnet_tf.original import paper
from pointnet_tf.training.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """Settings that differ from the paper's. With `epochs`, the lengths follow the size of the set too."""

    values: Mapping[str, Any]
    epochs: int | None = None  # on a large set
    large: int = 750  # shapes

    def lengths(self, shapes: int, given_epochs: int | None) -> dict[str, Any]:
        """A set that is not `large` gets more epochs, because each is few steps. Under 400 they grow no further.

        The epochs on whole clouds are expensive, and mainly settle batch norm's statistics. About 2,000 shapes do that.
        """
        if not self.epochs:
            return {}
        epochs = given_epochs or self.epochs * self.large // min(max(shapes, 400), self.large)
        return {"max_epoch": epochs, "late_share": min(2000 / (shapes * epochs), 0.04)}


_TUNED = {
    "optimizer": "adamw",
    "learning_rate": 0.002,
    "schedule": "cosine",
    "transform_rate": 0.02,
    "label_smoothing": 0.2,
    "bn_decay": 0.9,
    "early_points": 128,
    "keep_prob": 0.9,
    "mirror": False,  # it would erase handedness
    "scale": 1.0,  # and this proportions and size
    "shift": 0.05,
    "jitter": 0.0,
}
_FINAL_PHASE = {"finish_share": 0.3, "finish_points": 384, "finish_rotation": "quarter"}
_SHAPES = _TUNED | {"calibration_fraction": 0.1, "non_objects": 0.0625, "rare_margin": 2.0}
RECIPES = {
    "paper": Recipe({}),
    "fast": Recipe(_SHAPES | {"approximate": True}, epochs=64),
    "best": Recipe(_SHAPES | _FINAL_PHASE, epochs=192),
}

_LOCAL = _SHAPES | {"learning_rate": 0.004, "early_points": 0, "shift": 0.0, "point_dropout": 0.5, "eval_every": 8}
_LOCAL_BEST = _LOCAL | {
    "batch_size": 64,
    "learning_rate": 0.006,
    "anchors": 384,
    "early_points": 128,
    "finish_share": 0.3,
    "finish_points": 384,
    "point_dropout": 0.0,
    "keep_prob": 0.6,
    "scanned": 0.25,
    "balance": 0.5,
    "rare_margin": 0.0,
    "average_headings": True,
    "eval_every": 32,
}
_LOCAL_CLASSIFIER = RECIPES | {"fast": Recipe(_LOCAL, 24, 2000), "best": Recipe(_LOCAL_BEST, 56, 1200)}

_ORIGINAL_POINTS = {"decay_rate": 0.5, "rotation": "none", "jitter": 0.0}
_TUNED_POINTS = _TUNED | {
    "learning_rate": 0.008,
    "label_smoothing": 0.0,
    "scale": 1.2,
    "iou_weight": 1.0,
    "eval_every": 8,
}
_PARTS = _TUNED_POINTS | {"num_point": 2048, "early_points": 256, "batch_size": 16}
_SCENES = _TUNED_POINTS | {"num_point": 256, "batch_size": 16, "early_points": 0, "brightness": 0.15}
_FOR_POINTS = {
    "parts": {
        "paper": Recipe(_ORIGINAL_POINTS | {"num_point": 2048, "max_epoch": 200, "keep_prob": 0.8}),
        "fast": Recipe(_PARTS, epochs=64),
        "best": Recipe(_PARTS, epochs=192),
    },
    "scenes": {
        "paper": Recipe(_ORIGINAL_POINTS | {"num_point": 4096, "max_epoch": 50, "batch_size": 24}),
        "fast": Recipe(_SCENES, epochs=64),
        "best": Recipe(_SCENES, epochs=192),
    },
}
# Nothing may change what is measured, and a width or a length may go with the heading. Dropout would bias the values.
_REGRESS: dict[str, Any] = dict.fromkeys(
    ("jitter", "point_dropout", "scanned", "label_smoothing", "balance", "rare_margin"), 0.0
)
_REGRESS |= {"calibration_fraction": 0.0, "non_objects": 0.0, "rotation": "none", "keep_prob": 1.0}
_REGRESS |= {"input_transform": False, "feature_transform": False}  # a T-Net's matrix grows with a shape's size
# Random SO(3) rotation covers all four sign choices of the principal axes. T-Nets would triple the cost of a cloud
# that is already aligned.
_INVARIANT = {"rotation": "so3", "input_transform": False, "feature_transform": False}


def for_set(
    recipe: str,
    given: Mapping[str, Any],
    shapes: int,
    started_with: Mapping[str, Any] | None = None,
    from_data: Mapping[str, Any] | None = None,
    task: str = "classify",
) -> Settings:
    """The recipe for a training set of this many shapes, then what was decided `from_data`, then what was `given`.

    A run that is under way keeps the first two as it `started_with` them, since releases tune the recipes.
    """
    for_shapes = _LOCAL_CLASSIFIER if given.get("model", NETWORKS_FOR[task][0]) == "pointnet_local" else RECIPES
    chosen = _FOR_POINTS.get(task, for_shapes)[recipe]
    values = {
        **chosen.values,
        **(_REGRESS if task == "regress" else {}),
        **chosen.lengths(shapes, given.get("max_epoch")),
        **(from_data or {}),
    }
    if started_with:
        values = {name: started_with[name] for name in values}
    decay_step = max(1, round(paper.EPOCHS_A_DECAY[task] * shapes))
    invariant = _INVARIANT if given.get("rotation_invariant") else {}
    if invariant or "rotation" in given or values.get("rotation") == "none":
        values.pop("finish_rotation", None)
    if invariant or given.get("rotation", values.get("rotation")) == "none":
        values.pop("average_headings", None)
    return Settings(**{"model": NETWORKS_FOR[task][0], "decay_step": decay_step, **values, **invariant, **given})
