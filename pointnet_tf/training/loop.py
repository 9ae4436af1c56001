"""The training loop."""

import math
import sys
import time
from collections.abc import Callable
from importlib import metadata
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from pointnet_tf import __version__, atomic
from pointnet_tf.errors import PointNetError
from pointnet_tf.evaluation.evaluator import Evaluator
from pointnet_tf.evaluation.protocol import Protocol
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.models.build import NETWORKS, build
from pointnet_tf.nn import backend, replicas
from pointnet_tf.nn.batch_norm import AveragedStart, BatchNormDecay
from pointnet_tf.nn.wrapper import Preprocess
from pointnet_tf.original import paper
from pointnet_tf.original.logs import namespace_line, score_lines
from pointnet_tf.prediction.loading import MODEL_FILE, from_keras, read_model
from pointnet_tf.serving.checked import export
from pointnet_tf.tasks.calibration import calibrated
from pointnet_tf.training import schedules
from pointnet_tf.training.checkpoint import Checkpoint, Progress
from pointnet_tf.training.plan import Plan
from pointnet_tf.training.run_folder import RunFolder
from pointnet_tf.training.step import Step
from pointnet_tf.training.strategy import Strategy
from pointnet_tf.training.summaries import Summaries
from pointnet_tf.training.transfer import transfer

_USUAL_SHAPES = 32  # of each class, that give its usual logits
_BAR = "{desc}{bar} {elapsed}<{remaining}{postfix}"


class _Stopped(Exception):
    pass


def run_plan(
    plan: Plan, folder: RunFolder, strategy: Strategy, stop_requested: Callable[[], bool]
) -> StoredModel | None:
    """Trains to `max_epoch` and exports. Returns the model, or None if it was asked to stop first, and has saved."""
    with backend.isolated():
        return Trainer(plan, folder, strategy, stop_requested).run()


class Trainer:
    """Carries out a plan. Every worker has one. The chief's folder must be locked, and have admitted the plan."""

    def __init__(self, plan: Plan, folder: RunFolder, strategy: Strategy, stop_requested: Callable[[], bool]) -> None:
        self.plan, self.folder, self.strategy, self.stop_requested = plan, folder, strategy, stop_requested
        settings = plan.settings
        assert settings.decay_step
        self.bn_decay = (
            BatchNormDecay(settings.decay_step * paper.BN_DECAY_SLOWDOWN.get(plan.spec.task, 1), plan.batches.size)
            if settings.bn_decay is None
            else AveragedStart(settings.bn_decay)
        )
        network = plan.network or NETWORKS[settings.model]
        with backend.isolated(settings.seed, settings.precision), strategy.scope():
            self.model = build(network, plan.spec, self.bn_decay, plan.given, plan.fixed_points)
            replicas.share_statistics(self.model, strategy.replicas)
            self.step = Step(self.model, plan.spec, settings, strategy, plan.class_counts)
        # Scores come from a float32 copy outside the strategy, as they do in `evaluate`.
        alone = settings.precision == "float32" and strategy.replicas == 1
        self.scored = self.model if alone else build(network, plan.spec, self.bn_decay, plan.given, plan.fixed_points)
        self.evaluator = Evaluator(self.scored, plan.spec)
        self.progress = Progress()

    def run(self) -> StoredModel | None:
        self.strategy.ask_chief(self._start)
        if self.strategy.workers > 1:
            self._restore(Checkpoint.from_bytes(self.strategy.from_chief(self._checkpoint().to_bytes())))
        try:
            self._train()
        except _Stopped:
            self._save()
            return None
        self._update_scored()
        if self.plan.settings.calibration_fraction and len(self.plan.calibration[1]):
            self._calibrate()
        self._save_model()
        if not self.strategy.is_chief:
            return from_keras(self.scored)
        self._export(trained := read_model(self.folder.path))
        return trained

    def _train(self) -> None:
        settings = self.plan.settings
        summaries = Summaries(self.folder if self.strategy.is_chief else None)
        for metrics in self.progress.metrics:
            summaries.add(metrics)
        compiled = set()
        with tqdm(total=self._points_left(), bar_format=_BAR, smoothing=0.01, leave=False, disable=None) as bar:
            for epoch in range(self.progress.epoch, settings.max_epoch):
                bar.set_description(f"epoch {epoch + 1}/{settings.max_epoch}")
                points = settings.points_in(epoch)
                if points not in compiled and settings.early_points:
                    _note(f"Compiling, to train and score on {points} of each shape's {settings.num_point} points.")
                if epoch and settings.augmentation_in(epoch) != settings.augmentation_in(epoch - 1):
                    _note(f"From here on, --finish_rotation {settings.finish_rotation} replaces --rotation.")
                self._train_epoch(points, bar)
                self._finish_epoch()
                summaries.add(self.progress.metrics[-1])
                if bar.disable:
                    self._note_time_left(points, points in compiled)
                compiled.add(points)

    def _start(self) -> None:
        plan = self.plan
        if saved := self.folder.restore(_note):
            self._restore(saved)
            if self._steps_done() > plan.settings.max_epoch * len(plan.batches):
                raise PointNetError(
                    f"{self.folder.path} is already past --max_epoch {plan.settings.max_epoch}, "
                    f"with {self.progress.epoch} epochs done. Give a higher one, or another --log_dir."
                )
            self.folder.publish(self.progress)
            if self.progress.epoch and not self.progress.steps and not self.folder.has_ended():
                self._save_model()  # a kill may have come between the checkpoint and this file
            _note(f"Resuming {self.folder.path} after {self.progress.epoch} epochs and {self.progress.steps} steps.")
        else:
            self.progress.log.append(namespace_line({**vars(plan.settings), "log_dir": str(self.folder.path)}))
            _say(*self.progress.log)
            if plan.initial:
                _note(f"Starting from {plan.settings.init_from}; {transfer(plan.initial, self.model)}.")
        libraries = {name: metadata.version(name) for name in ("keras", "numpy")}
        libraries[keras.backend.backend()] = sys.modules[keras.backend.backend()].__version__
        self.folder.write_config({**plan.config(), "versions": {"pointnet_tf": __version__, **libraries}})
        if self.strategy.replicas == 1:
            _note(backend.device_in_words())
        shapes = "chunks of blocks" if plan.spec.task == "scenes" else "shapes"
        names = plan.spec.class_names
        learnt = f"with {', '.join(names)}" if plan.spec.task == "regress" else f"in {len(names)} classes"
        _note(
            f"{len(plan.batches.indices)} training {shapes} {learnt}; "
            f"each epoch is scored on {len(plan.eval_indices)} {plan.eval_split} {shapes}. The first step compiles."
        )

    def _train_epoch(self, points: int, bar: tqdm) -> None:
        progress, batches = self.progress, self.plan.batches
        augmentation, rows = self.plan.settings.augmentation_in(progress.epoch), self.strategy.share(batches.size)
        started = time.perf_counter() - progress.seconds
        under_way: list[Any] = []  # a GPU works on one step while the next is sent
        stopping = False

        def record() -> None:
            loss, correct = np.asarray(under_way.pop(0)).tolist()
            if not math.isfinite(loss):
                raise self._diverged(f"the loss is {loss}")
            progress.steps += 1
            progress.loss += loss
            progress.correct += correct
            progress.seconds = time.perf_counter() - started
            bar.set_postfix_str(f"loss {progress.loss / progress.steps:.3f}", refresh=False)
            bar.update(points)

        for clouds, labels in batches.epoch(progress.epoch, points, augmentation, progress.steps, rows):
            if stopping := self._should_stop():
                break
            under_way.append(self.step(clouds, labels, self._rate(self._steps_done() + len(under_way)), points))
            if len(under_way) > 1:
                record()
        if under_way:
            record()
        self.step.update_model()
        if stopping:
            raise _Stopped

    def _finish_epoch(self) -> None:
        settings, progress, started = self.plan.settings, self.progress, time.perf_counter()
        done, last_step = progress.epoch + 1, self._steps_done() - 1
        scores = self._score() if done % settings.eval_every == 0 or done == settings.max_epoch else None
        scoring, task = time.perf_counter() - started, self.evaluator.task
        metrics = {
            "epoch": progress.epoch,
            "loss": progress.loss / progress.steps,
            task.training_score: progress.correct / (progress.steps * self.plan.batches.size),
            **{f"eval_{name}": value for name, value in task.epoch_metrics(scores).items()},
            "learning_rate": self._rate(last_step),
            "bn_decay": round(float(self.bn_decay(last_step)), 7),
            "seconds": round(progress.seconds + scoring, 3),
            "eval_seconds": round(scoring, 3),
            "num_point": settings.points_in(progress.epoch),
        }
        lines = [f"**** EPOCH {progress.epoch:03d} ****", "----0-----"]
        lines += [f"mean loss: {metrics['loss']:f}", f"{task.training_score}: {metrics[task.training_score]:f}"]
        lines += ["----0-----", *score_lines(scores)] if scores else []
        lines += [f"Model saved in file: {self.folder.path / MODEL_FILE}"]
        self.progress = Progress([*progress.log, *lines], [*progress.metrics, metrics])
        self._save()
        self._save_model()
        _say(*lines if self.strategy.is_chief else lines[:-1])

    def _score(self) -> Any:
        """Each replica scores its own part of the shapes, so that every shape is scored once."""
        plan = self.plan
        self._update_scored()
        indices, protocol = plan.eval_indices, Protocol(num_point=plan.settings.points_in(self.progress.epoch))
        labels, losses = plan.eval_store.labels[indices], np.zeros(len(indices))
        answers = np.zeros((len(indices), *self.evaluator.task.answer_shape))

        def between_batches(_count: int) -> None:
            if self.strategy.workers == 1 and self._should_stop():  # workers can only agree where they keep in step
                raise _Stopped

        def score(rows: slice) -> None:
            if len(labels[rows]):
                own = self.evaluator.score(plan.eval_store, indices[rows], labels[rows], protocol, between_batches)
                answers[rows], losses[rows] = own.answers, own.loss

        self.strategy.divide(score, len(indices))
        if not math.isfinite(loss := float(self.strategy.total(losses).mean())):
            raise self._diverged(f"the {plan.eval_split} loss is {loss}")
        return self.evaluator.task.scores(labels, self.strategy.total(answers), loss)

    def _calibrate(self) -> None:
        """Puts the temperature and the threshold for `known` in the model. Each worker finds the same ones."""
        plan, store, training = self.plan, self.plan.batches.store, self.plan.batches.indices
        protocol = Protocol(num_point=plan.settings.num_point, scanned=plan.settings.scanned)
        labels = store.labels[training]
        some = np.concatenate([training[labels == label][:_USUAL_SHAPES] for label in np.unique(labels)])
        usual, held_out = (
            self.evaluator.score(shapes, rows, shapes.labels[rows], protocol)
            for shapes, rows in ((store, some), plan.calibration)
        )
        spec = calibrated(plan.spec, usual, held_out, bool(plan.settings.non_objects))
        for model in (self.model, self.scored):
            next(layer for layer in model.layers if isinstance(layer, Preprocess)).spec = spec
        _note(f"Calibrated on {len(held_out.labels)} held-out shapes; the temperature is {spec.temperature:.2f}.")

    def _update_scored(self) -> None:
        if self.scored is not self.model:
            self.scored.set_weights(self.model.get_weights())

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.step.state(), self.progress)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.step.restore(checkpoint.state)
        self.progress = checkpoint.progress

    def _save(self) -> None:
        checkpoint = self._checkpoint()
        if not all(np.isfinite(values).all() for values in checkpoint.state.values()):
            raise self._diverged("a weight is not finite")
        if self.strategy.is_chief:
            self.folder.save(checkpoint)

    def _save_model(self) -> None:
        if self.strategy.is_chief:
            with atomic.replacing(self.folder.path / MODEL_FILE) as scratch:
                self.model.save(scratch)

    def _export(self, trained: StoredModel) -> None:
        from pointnet_tf.plots import curves

        curves.draw(self.progress.metrics, self.plan.eval_split, self.folder.path / "curves.png")
        if backend.is_tensorflow():
            export(trained, "saved_model", self.folder.path / "saved_model", source=self.scored)
            _note(f"SavedModel written to {self.folder.path / 'saved_model'}")

    def _steps_done(self) -> int:
        return self.progress.epoch * len(self.plan.batches) + self.progress.steps

    def _points_left(self) -> int:
        """Summed over the steps to come: a measure of their time, where late epochs have larger clouds."""
        settings, progress = self.plan.settings, self.progress
        whole_epochs = sum(map(settings.points_in, range(progress.epoch, settings.max_epoch))) * len(self.plan.batches)
        return whole_epochs - progress.steps * settings.points_in(progress.epoch)

    def _rate(self, step: int) -> float:
        settings, batches = self.plan.settings, self.plan.batches
        return schedules.learning_rate(settings, step, batches.size, settings.max_epoch * len(batches))

    def _should_stop(self) -> bool:
        return bool(self.strategy.total(np.array(int(self.stop_requested()))))

    def _diverged(self, cause: str) -> PointNetError:
        return PointNetError(
            f"{self.folder.path}: training diverged in epoch {self.progress.epoch}: {cause} (non-finite). "
            "What was saved before is intact. Try a lower --learning_rate; unnormalised values can also cause this."
        )

    def _note_time_left(self, points: int, was_compiled: bool) -> None:
        """In place of the bar, where there is no terminal."""
        seconds, scoring = (self.progress.metrics[-1][name] for name in ("seconds", "eval_seconds"))
        left = tqdm.format_interval((seconds - scoring) * self._points_left() / (points * len(self.plan.batches)))
        outlook = f"; the steps to come take about {left}" if was_compiled else ", with compiling"
        _note(f"The epoch took {seconds:.1f} s{outlook}.")


def _say(*lines: str) -> None:
    tqdm.write("\n".join(lines))
    sys.stdout.flush()


def _note(text: str) -> None:
    tqdm.write(text, file=sys.stderr)
