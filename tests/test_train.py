import json
import re
import shutil
import signal
import time
from contextlib import closing

import keras
import numpy as np
import pytest
import small_network
from conftest import ROOT, run_python, step_of, write_shards
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pointnet_tf import get_model
from pointnet_tf.cli import main
from pointnet_tf.prediction.loading import read_model
from pointnet_tf.training.plan import make_plan
from pointnet_tf.training.run_folder import RunFolder
from pointnet_tf.training.settings import Settings
from pointnet_tf.training.step import Step
from utils.check_kills import assert_same_run
from utils.processes import read_metrics as metrics
from utils.processes import read_until, running


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "log")


def test_the_run_folder(run):
    rows = metrics(run)
    assert [row["epoch"] for row in rows] == [0, 1, 2, 3]
    assert rows[-1]["loss"] < rows[0]["loss"]
    assert (rows[0]["learning_rate"], rows[0]["bn_decay"]) == (0.001, 0.5)
    log = (run / "log_train.txt").read_text()
    assert re.findall(r"^\*\*\*\* EPOCH (\d+) \*\*\*\*$", log, re.MULTILINE) == ["000", "001", "002", "003"]
    assert f"\neval accuracy: {rows[-1]['eval_accuracy']:f}\neval avg class acc: " in log
    config = json.loads((run / "config.json").read_text())
    assert (config["format_version"], config["settings"]["decay_step"]) == (2, round(200_000 * 25 / 9840))
    for split in ("train", "test"):
        assert [event.step for event in EventAccumulator(str(run / split)).Reload().Tensors("loss")] == [0, 1, 2, 3]
    assert (run / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_stopped_run_resumes_to_the_run_it_would_have_been(no_export, forked, run, train_flags, tmp_path):
    with running([ROOT / "train.py", *train_flags, f"--log_dir={tmp_path}", "--max_epoch=3"]) as process:
        read_until(process, "The first step compiles")
        time.sleep(0.3)
        process.terminate()
        errors = process.communicate(200)[0]
    assert process.returncode == 128 + signal.SIGTERM
    assert re.search(r"To resume:\n  pointnet-tf train .*--max_epoch=3", errors)
    assert main(["train", *train_flags, f"--log_dir={tmp_path}", "--max_epoch=4"]) == 0
    assert_same_run(tmp_path, run)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(no_export, run, copy, train_flags, capsys):
    newest = max((copy / "checkpoints").iterdir())
    with newest.open("r+b") as file:
        file.seek(newest.stat().st_size // 2)
        file.write(b"damage")
    assert main(["train", *train_flags, f"--log_dir={copy}", "--max_epoch=4"]) == 0
    assert f"{newest} is damaged" in capsys.readouterr().err
    assert_same_run(copy, run)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--learning_rate=0.01", "--learning_rate was 0.001, now 0.01"),
        ("--recipe=fast", "--recipe was paper, now fast"),
        ("--optimizer=adamw", "--optimizer was adam, now adamw"),
        ("--max_epoch=2", "already past --max_epoch 2"),
        ("--data_dir={other}", "train_sha256 changed"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(copy, train_flags, tmp_path, capsys, flag, words):
    before, other = contents(copy), write_shards(tmp_path / "other", train=25, test=7, seed=1)
    assert main(["train", *train_flags, f"--log_dir={copy}", flag.format(other=other)]) == 1
    assert words in capsys.readouterr().err
    assert contents(copy) == before


def test_a_folder_of_the_original_or_of_a_live_trainer_is_refused(train_flags, tmp_path, capsys):
    (tmp_path / "log_train.txt").write_text("precious")
    assert main(["train", *train_flags, f"--log_dir={tmp_path}"]) == 1
    with RunFolder(tmp_path).locked():
        assert main(["train", *train_flags, f"--log_dir={tmp_path}", "--overwrite"]) == 1
    assert re.search(r"holds log_train\.txt.*\n.*another trainer", capsys.readouterr().err)
    assert (tmp_path / "log_train.txt").read_text() == "precious"


def test_a_newer_run_folder_is_refused(copy, train_flags, capsys):
    (copy / "config.json").write_text('{"format_version": 3}')
    assert main(["train", *train_flags, f"--log_dir={copy}"]) == 1
    assert "format version 3 is newer" in capsys.readouterr().err


def test_a_non_finite_loss_keeps_the_last_checkpoint(run, copy, train_flags, capsys, monkeypatch):
    monkeypatch.setattr("pointnet_tf.training.step.Step.__call__", lambda *_: (float("nan"), 0))
    assert main(["train", *train_flags, f"--log_dir={copy}", "--max_epoch=5"]) == 1
    assert "diverged in epoch 4: the loss is nan" in capsys.readouterr().err
    assert_same_run(copy, run)


def test_an_interrupted_continuation_leaves_no_export_of_the_earlier_model(copy, train_flags, monkeypatch):
    def continued(good_steps):
        losses = iter([1.0] * good_steps + [float("nan")] * 2)
        monkeypatch.setattr(Step, "__call__", lambda *_: (next(losses), 0))
        assert main(["train", *train_flags, f"--log_dir={copy}", "--max_epoch=6"]) == 1
        return len(metrics(copy)), (copy / "saved_model").exists(), (copy / "curves.png").exists()

    assert continued(2) == (4, True, True)
    assert continued(5) == (5, False, False)


def test_overwrite_starts_again_and_a_wild_rate_is_stopped(copy, train_flags, capsys):
    (copy / "notes.txt").write_text("mine")
    flags = ["--overwrite", "--optimizer=momentum", "--learning_rate=1e30"]
    assert main(["train", *train_flags, f"--log_dir={copy}", *flags]) == 1
    assert "diverged in epoch 0" in capsys.readouterr().err
    assert (copy / "notes.txt").exists() and not (copy / "model.keras").exists()


def test_jax_trains_without_tensorflow(train_flags, tmp_path):
    script = "import sys; sys.modules['tensorflow'] = None; from pointnet_tf.cli import main; sys.exit(main())"
    flags = [*train_flags, f"--log_dir={tmp_path}", "--max_epoch=4", "--learning_rate=0.01"]
    result = run_python("-c", script, "train", *flags, env={"KERAS_BACKEND": "jax"})
    assert result.returncode == 0, result.stderr
    assert metrics(tmp_path)[-1]["accuracy"] > 0.7
    assert read_model(tmp_path).spec.class_names == ("flat", "round", "long")


def test_help_imports_no_framework_and_has_the_originals_defaults():
    script = "import sys; from pointnet_tf.cli import main; main(); print({'keras', 'tensorflow'} & set(sys.modules))"
    text = run_python("-c", script, "train", "--help").stdout
    defaults = dict(re.findall(r"--(\w+) \(default: '(.*)'\)", text))
    original = "gpu=0 model=pointnet_cls log_dir=log num_point=1024 max_epoch=250 batch_size=32 learning_rate=0.001"
    for name, value in (pair.split("=") for pair in f"{original} momentum=0.9 optimizer=adam decay_rate=0.7".split()):
        assert defaults[name] == value
    assert text.endswith("set()\n")
    flags = re.findall(r"^  --(?:\[no\])?(\w+)", text, re.MULTILINE)
    assert flags[:3] == ["data_dir", "log_dir", "recipe"] and set(flags) >= vars(Settings()).keys()


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_learns_and_keeps_float32_where_it_matters(precision):
    rng = np.random.default_rng(0)
    labels = np.arange(8, dtype=np.int32) % 2
    clouds = (rng.normal(size=(8, 16, 3)) * np.where(labels, 1, 0.2)[:, None, None]).astype(np.float32)
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(precision)
    try:
        model = get_model(2, keep_prob=1.0, model=small_network.get_model)
        whole = get_model()
    finally:
        keras.config.set_dtype_policy("float32")
    exact = ("preprocess", "transformed_points", "conv1", "transform_net1", "transform_net2", "fc3")
    assert {keras.tree.flatten(whole.get_layer(name).output)[0].dtype for name in exact} == {"float32"}
    assert whole.get_layer("conv4").output.dtype == precision.removeprefix("mixed_")
    assert {variable.dtype for variable in whole.weights} == {"float32", "int64"}
    assert np.isfinite(whole(clouds, training=True)).all()
    step = step_of(model, precision=precision)
    assert isinstance(step.optimizer, keras.optimizers.LossScaleOptimizer) == (precision == "mixed_float16")
    losses = [step(clouds, labels, 0.01)[0] for _ in range(15)]
    assert losses[-1] < losses[0] / 4


def test_overwrite_never_deletes_its_own_source_or_what_is_not_ours(copy, train_flags, capsys):
    before, command = contents(copy), ["train", *train_flags, f"--log_dir={copy}", "--overwrite"]
    assert main([*command, f"--init_from={copy}"]) == 1
    (copy / "model.ckpt.index").touch()
    assert main(command) == 1
    assert re.search(r"--init_from needs.*\n.*checkpoint of the original", capsys.readouterr().err)
    assert before.items() <= contents(copy).items()
    (copy / "model.ckpt.index").rename(copy / "checkpoints/theirs.pt")
    RunFolder(copy, overwrite=True).admit({})
    assert [path.name for path in (copy / "checkpoints").iterdir()] == ["theirs.pt"]


def test_the_time_left_counts_larger_late_clouds_and_no_compiling(
    no_export, train_flags, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("tqdm.tqdm.format_interval", staticmethod(str))
    short = ["--early_points=8", "--max_epoch=4"]
    assert main(["train", *train_flags, f"--log_dir={tmp_path}", *short]) == 0
    notes = re.findall(
        r"The epoch took \S+ s(?:, with compiling|; the steps to come take about (\S+)\.)", capsys.readouterr().err
    )
    seconds = [row["seconds"] - row["eval_seconds"] for row in metrics(tmp_path)]
    assert [float(note) if note else None for note in notes] == pytest.approx(
        [None, seconds[1] * (1 + 32 / 8), seconds[2] * 32 / 8, None]
    )


def test_the_finish_reaches_the_steps(no_export, shards, train_flags, tmp_path, monkeypatch):
    seen = []

    def watch(_step, clouds, _labels, _rate, count):
        seen.append((count, np.isin(clouds[0, :, 0], stored_x).all()))
        return 1.0, 0

    flags = ["--max_epoch=4", "--eval_every=4", "--jitter=0", "--early_points=4"]
    finish = ["--finish_share=0.5", "--finish_points=8", "--finish_rotation=none"]
    with closing(make_plan(shards, RunFolder(tmp_path), "paper", {"num_point": 32, "batch_size": 8})) as plan:
        stored_x = plan.batches.store.read(plan.batches.indices)[..., 0]
    monkeypatch.setattr(Step, "__call__", watch)
    assert main(["train", *train_flags, f"--log_dir={tmp_path}", *flags, *finish]) == 0
    assert seen == [
        epoch for epoch in [(4, False), (4, False), (8, True), (32, True)] for _ in range(len(plan.batches))
    ]
