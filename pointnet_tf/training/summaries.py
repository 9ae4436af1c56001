"""TensorBoard's view of a run."""

from collections.abc import Mapping
from typing import Any

from pointnet_tf.nn import backend
from pointnet_tf.training.run_folder import SUMMARY_FOLDERS, RunFolder


class Summaries:
    """Writes each epoch's metrics to train/ and test/, in place of any from before, given a folder and TensorFlow."""

    def __init__(self, folder: RunFolder | None) -> None:
        self._writers = {}
        if folder and backend.is_tensorflow():
            import tensorflow as tf

            for file in folder.summary_files():
                file.unlink()
            self._writers = {name: tf.summary.create_file_writer(str(folder.path / name)) for name in SUMMARY_FOLDERS}

    def add(self, metrics: Mapping[str, Any]) -> None:
        for name, writer in self._writers.items():
            import tensorflow as tf

            try:
                with writer.as_default(step=metrics["epoch"]):
                    for key, value in metrics.items():
                        if key != "epoch" and value is not None and key.startswith("eval_") == (name == "test"):
                            tf.summary.scalar(key.removeprefix("eval_"), value)
                writer.flush()
            except tf.errors.OpError as error:
                raise OSError(f"cannot write the TensorBoard events: {error.message}") from error
