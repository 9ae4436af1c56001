"""What all pictures share: no display, one look, and users' text drawn as it is."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from pointnet_tf import atomic

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8c8c8c"  # told apart with any colour vision
# Matplotlib takes each character from the first of these that has it: its own font, then Linux's, macOS's, Windows's.
_FONTS = (
    "DejaVu Sans",
    *(f"Noto Sans {script}" for script in ("CJK SC", "CJK JP", "SC", "Devanagari", "Bengali", "Thai")),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Source Han Sans SC", "AR PL UMing CN"),
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS"),
    *("Microsoft YaHei", "SimHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)


@contextmanager
def picture(path: Path, size: tuple[float, float], command: str, dpi: int = 150) -> Iterator[Figure]:
    """Yields a figure of `size` inches, and writes it as a PNG that bears the command's mark and the figure's title."""
    style = {
        "text.parse_math": False,  # a class named $x$ is not a formula
        "text.usetex": False,
        "font.family": sorted(set(font_manager.get_font_names()) & set(_FONTS), key=_FONTS.index),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box that names its script
        figure = Figure(figsize=size, dpi=dpi, layout="constrained")
        yield figure
        with atomic.replacing(path) as scratch:
            figure.savefig(
                scratch, format="png", metadata={"Software": atomic.mark(path, command), "Title": figure.get_suptitle()}
            )


def shorten(name: str, length: int = 28) -> str:
    """Cuts the middle out of a long name, as names often differ only at the end."""
    return name if len(name) <= length else f"{name[: length // 2]}…{name[-(length // 2) + 1 :]}"
