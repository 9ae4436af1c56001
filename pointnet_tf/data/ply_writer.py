"""Writing points for other tools to open."""

from pathlib import Path

import numpy as np

from pointnet_tf import atomic


def write_ply(path: Path, xyz: np.ndarray) -> None:
    """[N, 3], as doubles, which keep survey-sized offsets."""
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {atomic.mark(path, 'visualize')}",
        f"element vertex {len(xyz)}",
    ]
    header += [*(f"property double {axis}" for axis in "xyz"), "end_header", ""]
    with atomic.replacing(path) as scratch:
        scratch.write_bytes("\n".join(header).encode() + xyz.astype("<f8").tobytes())
