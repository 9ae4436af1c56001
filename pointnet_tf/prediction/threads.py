"""A core for each cloud, which is quicker than all cores for each product, as much of the work is not products."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")

_MOST_THREADS = 4  # each may hold a large file, or a window of one


def on_all_cores(work: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """The results in order, each as soon as it is ready."""
    if (threads := min(os.cpu_count() or 1, _MOST_THREADS, len(items))) < 2:
        yield from map(work, items)
        return
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items)
