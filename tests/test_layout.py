"""Each part of the package imports only those before it, and the first ones never import Keras."""

import ast

from conftest import ROOT

ORDER = [
    "errors", "atomic", "geometry", "data", "tasks", "graph", "nn tf_util layers", "models", "original",
    "serving prediction evaluation plots", "training", "api", "cli __init__ __main__",
]  # fmt: skip
LEVELS = {name: level for level, names in enumerate(ORDER) for name in names.split()}
LEVELS |= dict.fromkeys(("keras", "tensorflow", "jax"), LEVELS["nn"])


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                if name.split(".")[0] in ("pointnet_tf", "keras", "tensorflow", "jax") and "__version__" not in name:
                    yield name.removeprefix("pointnet_tf.").split(".")[0]


def test_the_import_order():
    paths = list((ROOT / "pointnet_tf").rglob("*.py"))
    assert len(paths) > 50
    for path in paths:
        part = path.relative_to(ROOT / "pointnet_tf").parts[0].removesuffix(".py")
        assert not {name for name in imported(path) if LEVELS[name] > LEVELS[part]}, path
