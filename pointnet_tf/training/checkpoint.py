"""All that a run needs to go on, as an .npz of plain arrays."""

import dataclasses
import io
import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass
class Progress:
    """How far a run is: its finished epochs, and the sums of the one under way."""

    log: list[str] = field(default_factory=list)
    metrics: list[dict[str, Any]] = field(default_factory=list)
    steps: int = 0
    loss: float = 0.0
    correct: float = 0
    seconds: float = 0.0

    @property
    def epoch(self) -> int:
        return len(self.metrics)


@dataclass(frozen=True)
class Checkpoint:
    state: dict[str, Any]  # arrays; see `Step.state`
    progress: Progress

    def to_bytes(self) -> bytes:
        record = np.frombuffer(json.dumps(dataclasses.asdict(self.progress)).encode(), np.uint8)
        np.savez(buffer := io.BytesIO(), progress=record, **self.state)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            state = dict(archive)  # checks each array's CRC
        return cls(state, Progress(**json.loads(state.pop("progress").tobytes())))
