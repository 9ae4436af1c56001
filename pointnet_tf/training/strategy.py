"""The devices and processes that train one model together."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from pointnet_tf.errors import PointNetError


class Strategy:
    """One device. `distributed.DistributedStrategy` is the same for several.

    A worker is a process, and a replica is one of its devices. Every worker makes the same calls in the same order.
    """

    worker, workers, replicas = 0, 1, 1

    @property
    def is_chief(self) -> bool:
        """The one worker that reads and writes the run folder."""
        return self.worker == 0

    def share(self, count: int) -> slice:
        """This worker's part of so many shapes."""
        return part(slice(0, count), self.worker, self.workers)

    def scope(self) -> AbstractContextManager:
        """Variables made in it have a copy on every replica."""
        return nullcontext()

    def compile(self, step: Callable) -> Callable:
        """Makes `step(clouds, labels, count)` a compiled function of this worker's share of a batch."""
        from pointnet_tf.nn import backend

        return backend.jit(step)

    def divide(self, work: Callable[[slice], None], count: int) -> None:
        """Has each replica work on its own part of so many shapes."""
        work(self.share(count))

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of every worker's values."""
        return values

    def from_chief(self, content: bytes) -> bytes:
        """The chief's bytes, whatever the others give."""
        return content

    def ask_chief(self, work: Callable[[], Any]) -> Any:
        """Has the chief alone do the work, and gives every worker its result as JSON, or the reason for a refusal."""
        try:
            result = work() if self.is_chief else None
        except (PointNetError, OSError) as error:
            self.from_chief(json.dumps({"refusal": str(error)}).encode())
            raise
        answer = json.loads(self.from_chief(json.dumps({"result": result}).encode()))
        if "refusal" in answer:
            raise PointNetError(f"on the chief: {answer['refusal']}")
        return answer["result"]


def part(whole: slice, index: int, parts: int) -> slice:
    """One of some runs that cover `whole`, and differ in length by at most one."""
    start, stop = (whole.start + (whole.stop - whole.start) * edge // parts for edge in (index, index + 1))
    return slice(start, stop)
