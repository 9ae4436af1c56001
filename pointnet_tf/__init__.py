"""PointNet on TensorFlow and Keras 3.

Throughout the package B is the number of clouds in a batch, N the number of points in a cloud,
and C the number of values a point has (3 for xyz alone).
"""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pointnet_tf import tf_util
    from pointnet_tf.api.evaluate import evaluate
    from pointnet_tf.api.export import export
    from pointnet_tf.api.prepare import prepare
    from pointnet_tf.api.similar import similar
    from pointnet_tf.api.train import train
    from pointnet_tf.errors import PointNetError
    from pointnet_tf.models.build import get_model
    from pointnet_tf.models.transform_nets import feature_transform_net, input_transform_net
    from pointnet_tf.prediction.model import load

__version__ = "0.2.0"
__all__ = [
    "PointNetError", "evaluate", "export", "feature_transform_net", "get_model", "input_transform_net", "load",
    "prepare", "similar", "tf_util", "train",
]  # fmt: skip

_HOMES = {
    **{name: f"api.{name}" for name in ("prepare", "train", "evaluate", "export", "similar")},
    **dict.fromkeys(("feature_transform_net", "input_transform_net"), "models.transform_nets"),
    "PointNetError": "errors",
    "get_model": "models.build",
    "load": "prediction.model",
}


def __getattr__(name: str) -> Any:
    # On first use only: importing Keras takes seconds, and most commands never need it.
    if name in ("tf_util", "layers"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class _RegisterLayersAfterKeras:
    """Lets Keras load our .keras files after a bare `import pointnet_tf`, by importing our layers when Keras is.

    It is an entry of `sys.meta_path`. wrapt has such a hook, but importing wrapt takes a third of a cold `predict`.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "keras" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: Any) -> None:
                execute(module)
                importlib.import_module(f"{__name__}.nn")  # nothing new, if that is what asked for Keras

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


if "keras" in sys.modules:
    importlib.import_module(f"{__name__}.nn")
else:
    sys.meta_path.insert(0, _RegisterLayersAfterKeras())
