"""PointNet on TensorFlow and Keras 3.

Throughout the package B is the number of clouds in a batch, N the number of points in a cloud,
and C the number of values a point has (3 for xyz alone).
"""

import importlib
import sys
from typing import Any

from wrapt import when_imported

__version__ = "0.1.0"
__all__ = ["PointNetError", "feature_transform_net", "get_model", "input_transform_net", "load", "tf_util"]

_HOMES = {
    "PointNetError": "errors",
    "feature_transform_net": "models",
    "get_model": "models",
    "input_transform_net": "models",
    "load": "classifier",
}


def __getattr__(name: str) -> Any:
    # On first use only: importing Keras takes seconds, and most commands never need it.
    if name == "tf_util":
        return importlib.import_module(f"{__name__}.tf_util")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@when_imported("keras")
def _register_layers(_keras: object) -> None:
    """Lets Keras load our .keras files after a bare `import pointnet_tf`, whichever of the two is imported first."""
    if not any(f"{__name__}.{name}" in sys.modules for name in ("kernels", "layers", "transform_nets")):
        importlib.import_module(f"{__name__}.models")  # else one of those is half imported, and is what asked for Keras
