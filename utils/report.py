"""Putting measured tables into the pages under docs/."""

import re
from collections.abc import Iterable, Sequence

from pointnet_tf import atomic
from utils.processes import ROOT

DOCS = ROOT / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def publish(page: str, section: str, text: str) -> None:
    """Prints the text, and puts it between the page's `<!-- section -->` and the next `<!-- end -->`."""
    print(f"{text}\n", flush=True)
    pattern = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    new, count = pattern.subn(lambda _: f"{text}\n", (DOCS / page).read_text(encoding="utf-8"), count=1)
    if not count:
        raise ValueError(f"{page} has no section {section}")
    atomic.write_text(DOCS / page, new)
