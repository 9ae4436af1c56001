"""What all pictures share: no display, one look, and users' text drawn as it is."""

import functools
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from pointnet_tf import atomic

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8c8c8c"  # told apart with any colour vision


@contextmanager
def picture(path: Path, size: tuple[float, float], texts: Iterable[str] = (), dpi: int = 150) -> Iterator[Figure]:
    """Yields a figure of `size` inches and writes it as a PNG. `texts` are the users' words that it will show."""
    style = {
        "text.parse_math": False,  # a class named $x$ is not a formula
        "text.usetex": False,
        "font.family": _families(
            "".join(sorted({character for text in texts for character in text if not character.isascii()}))
        ),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, dpi=dpi, layout="constrained")
        yield figure
        with atomic.replacing(path) as scratch:
            figure.savefig(scratch, format="png")


def shorten(name: str, length: int = 28) -> str:
    """Cuts the middle out of a long name, as names often differ only at the end."""
    return name if len(name) <= length else f"{name[: length // 2]}…{name[-(length // 2) + 1 :]}"


@functools.cache
def _families(text: str) -> list[str]:
    """Matplotlib's own font, then installed ones for the characters that it lacks."""
    families: list[str] = []
    missing = {ord(character) for character in text}
    if missing:  # Matplotlib's cached list lacks the fonts installed since it was made
        for file in set(font_manager.findSystemFonts()) - {font.fname for font in font_manager.fontManager.ttflist}:
            with suppress(OSError, RuntimeError):  # a kind that it cannot draw
                font_manager.fontManager.addfont(file)
    entries = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != "DejaVu Sans", font.name))
    for entry in entries:
        if families and not missing:
            break
        if entry.style == "normal" and "Last Resort" not in entry.name and Path(entry.fname).exists():
            covered = missing & font_manager.get_font(entry.fname).get_charmap().keys()
            if covered or not families:
                families.append(entry.name)
                missing -= covered
    if lacking := "".join(character for character in map(chr, sorted(missing)) if character.isprintable()):
        print(f"note: no installed font has {lacking[:20]}; install one, such as Noto, to draw them", file=sys.stderr)
    return families
