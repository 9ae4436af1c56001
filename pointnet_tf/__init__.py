"""PointNet on TensorFlow and Keras 3.

Throughout the package B is the number of clouds in a batch, N the number of points in a cloud,
and C the number of values a point has (3 for xyz alone).
"""

import importlib
from typing import Any

__version__ = "0.1.0"
__all__ = ["PointNetError", "feature_transform_net", "get_model", "input_transform_net", "load", "tf_util"]

_HOMES = {
    "PointNetError": "errors",
    "feature_transform_net": "transform_nets",
    "get_model": "models",
    "input_transform_net": "transform_nets",
    "load": "classifier",
}


def __getattr__(name: str) -> Any:
    # On first use only: importing Keras takes seconds, and most commands never need it.
    if name == "tf_util":
        return importlib.import_module(f"{__name__}.tf_util")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
