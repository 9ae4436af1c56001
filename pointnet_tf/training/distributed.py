"""A `Strategy` on `tf.distribute`."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array
from pointnet_tf.nn import backend
from pointnet_tf.training.strategy import Strategy, part

_ABORTED = (tf.errors.AbortedError, tf.errors.CancelledError, tf.errors.InternalError)
_EXAMPLE = '{"cluster": {"worker": ["host0:12345", "host1:12345"]}, "task": {"type": "worker", "index": 0}}'


def join(kind: str) -> Strategy:
    """The strategy for `mirrored` or `multi_worker`. Nothing in this process may have used TensorFlow yet."""
    if not backend.is_tensorflow():
        raise PointNetError("--distribute needs KERAS_BACKEND=tensorflow")
    if kind == "mirrored":
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        strategy = DistributedStrategy(tf.distribute.MirroredStrategy(devices))
    else:
        worker, addresses = place_in_cluster(os.environ.get("TF_CONFIG", ""))
        print(f"Worker {worker} is waiting until all have started: {', '.join(addresses)}", file=sys.stderr)
        before = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler cannot run during the wait
        try:
            strategy = DistributedStrategy(tf.distribute.MultiWorkerMirroredStrategy(), worker, len(addresses))
        except (tf.errors.OpError, ValueError) as error:
            raise PointNetError(
                f"cannot start as worker {worker} on {addresses[worker]}: {_first_line(error)}. Is that port in use?"
            ) from error
        finally:
            signal.signal(signal.SIGINT, before)
    kind = "GPU(s)" if "GPU" in strategy.devices[0] else "CPU device(s), with no GPU,"
    print(f"Training on {strategy.replicas} {kind} in {strategy.workers} process(es).", file=sys.stderr)
    return strategy if strategy.replicas > 1 else Strategy()


def place_in_cluster(tf_config: str) -> tuple[int, list[str]]:
    """This worker's number, and every worker's address. A `chief` comes first, as TensorFlow counts."""
    try:
        config = json.loads(tf_config)
        cluster, task = config["cluster"], config["task"]
        if unknown := cluster.keys() - {"chief", "worker"}:
            raise ValueError(f"there is no use for the job {min(unknown)!r}")
        tasks = [(job, index) for job in ("chief", "worker") for index in range(len(cluster.get(job, [])))]
        addresses = [cluster[job][index] for job, index in tasks]
        if len(set(addresses)) < len(addresses) or not all(name.rpartition(":")[2].isdigit() for name in addresses):
            raise ValueError("each worker needs a host:port of its own")
        if (own := (task["type"], int(task["index"]))) not in tasks:
            raise ValueError(f"the cluster has no {own[0]} {own[1]} (they count from 0)")
        return tasks.index(own), addresses
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error if tf_config else "it is not set"
        raise PointNetError(f"TF_CONFIG: {cause}. --distribute multi_worker needs one such as {_EXAMPLE}") from error


class DistributedStrategy(Strategy):
    def __init__(self, tf_strategy: tf.distribute.Strategy, worker: int = 0, workers: int = 1) -> None:
        self.tf_strategy, self.worker, self.workers = tf_strategy, worker, workers
        self.devices, self.replicas = tf_strategy.extended.worker_devices, tf_strategy.num_replicas_in_sync

    @contextmanager
    def _in_touch(self) -> Iterator[None]:
        try:
            yield
        except (tf.errors.UnavailableError, tf.errors.DeadlineExceededError, *_ABORTED) as error:
            if self.workers == 1:
                raise
            raise PointNetError(
                f"another worker has stopped, cannot be reached, or has other devices ({_first_line(error)}). "
                "See its output. What was saved is intact, and starting every worker again resumes."
            ) from error

    @contextmanager
    def scope(self) -> Iterator[None]:
        with self._in_touch(), self.tf_strategy.scope():
            yield

    def compile(self, step: Callable) -> Callable:
        """XLA cannot compile an exchange between replicas, so this is a graph, and the fused blocks in it use XLA."""
        graph = tf.function(lambda *arguments: self.tf_strategy.run(step, arguments), autograph=False)

        def run(clouds: np.ndarray, labels: np.ndarray, count: int | None) -> Array:
            with self._in_touch():
                batch = (self._per_replica(np.array_split(values, len(self.devices))) for values in (clouds, labels))
                return self.tf_strategy.experimental_local_results(graph(*batch, count))[0]

        return run

    def divide(self, work: Callable[[slice], None], count: int) -> None:
        def on_device(index: int) -> None:
            with tf.device(self.devices[index]):
                work(part(self.share(count), index, len(self.devices)))

        with ThreadPoolExecutor(len(self.devices)) as pool:
            list(pool.map(on_device, range(len(self.devices))))

    def total(self, values: np.ndarray) -> np.ndarray:
        if self.workers == 1:
            return values
        once = [values, *[np.zeros_like(values)] * (len(self.devices) - 1)]
        with self._in_touch():
            return self.tf_strategy.reduce("SUM", self._per_replica(once), axis=None).numpy()

    def from_chief(self, content: bytes) -> bytes:
        content = content if self.is_chief else b""
        length = int(self.total(np.array(len(content), np.int64)))
        words = np.frombuffer(content.ljust(length + 8 - length % 8, b"\0"), np.int64)
        return self.total(words).tobytes()[:length]

    def _per_replica(self, parts: list[np.ndarray]) -> Array:
        return self.tf_strategy.experimental_distribute_values_from_function(
            lambda replica: tf.constant(parts[replica.replica_id_in_sync_group % len(parts)])
        )


def _first_line(error: Exception) -> str:
    """Without the name of the graph's node, which TensorFlow puts in front."""
    return str(getattr(error, "message", error)).rpartition("}} ")[2].strip().partition("\n")[0]
