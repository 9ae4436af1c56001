"""Gives the memory that XLA's compiler has freed back to the system, before a step's buffers come on top of it."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def trimming_the_heap() -> Iterator[None]:
    """For a call that compiles and then runs, with no moment of ours in between. Only glibc holds on to that memory."""
    done = threading.Event()

    def trim() -> None:
        libc = ctypes.CDLL(None)
        while not done.wait(0.05):
            libc.malloc_trim(0)

    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=trim, daemon=True).start()
    try:
        yield
    finally:
        done.set()
