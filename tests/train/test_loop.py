import json
import os

import numpy as np
import pytest
import torch
from PIL import Image

from layoutdiff import InputError, LayoutDiffusionPipeline
from layoutdiff.errors import NumericalError
from tests.helpers import BEACH, compute_relative_error, run_torchrun, write_shapes
from tests.train.helpers import (
    FAST,
    TINY,
    make_config,
    read_curve,
    read_step,
    read_weights,
    train,
    zero_bytes,
)
from train import loop
from train.data.examples import Examples
from train.losses.denoising import compute_noise_loss
from train.optimizers import Muon
from train.run.monitor import Monitor


def fail_on_call(monkeypatch, owner, name, call_number, error):
    function, calls = getattr(owner, name), []

    def fail(*args, **kwargs):
        calls.append(None)
        if len(calls) == call_number:
            raise error
        return function(*args, **kwargs)

    monkeypatch.setattr(owner, name, fail)


def test_a_run_learns_and_its_directory_is_a_model(shapes, tmp_path):
    loop.train(make_config(shapes, tmp_path, "steps=40", "save_every=20", "learning_rate=5e-3"))
    pipe = LayoutDiffusionPipeline.from_pretrained(tmp_path)
    assert pipe.config.vocabulary.labels == ["sea", "sky", "tree"]
    assert pipe(BEACH[:2]).images[0].size == (16, 16) and (tmp_path / "samples/0000040.png").exists()
    first, last = read_curve(tmp_path, "loss/validation")
    assert last < first < 0.6 and len(read_curve(tmp_path)) == 40


def test_processes_accumulation_and_checkpointing_change_only_rounding(shapes, tmp_path):
    overrides = ["steps=4", "optimizer=adamw", "batch_size=6", "architecture.width=64"]
    train(shapes, tmp_path / "one", *overrides)
    train(shapes, tmp_path / "other", *overrides, "condition_dropout=1")
    split = [f"out={tmp_path}/two", "micro_batch=2", "checkpointing=true"]
    result = run_torchrun("-m", "train", "debug", f"data={shapes}", *FAST, *TINY, *overrides, *split)
    assert result.returncode == 0, result.stderr
    one, two, other = (read_weights(tmp_path / name) for name in ("one", "two", "other"))
    assert compute_relative_error(two, one) < 1e-4 and compute_relative_error(other, one) > 1e-3
    assert read_step(tmp_path / "two") == 4


@pytest.mark.parametrize(
    ("owner", "name", "call_number"),
    [(Examples, "load_example", 3 * 4 + 2), (torch.Tensor, "backward", 4), (Monitor, "log_step", 3)],
    ids=["loading", "backward", "logging"],
)
def test_an_error_saves_the_last_finished_step(owner, name, call_number, shapes, tmp_path, monkeypatch):
    train(shapes, tmp_path / "expected", "steps=4")
    fail_on_call(monkeypatch, owner, name, call_number, ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        train(shapes, tmp_path / "actual", "steps=4")
    assert read_step(tmp_path / "actual") == 3
    train(shapes, tmp_path / "actual", "steps=4")
    assert torch.equal(read_weights(tmp_path / "actual"), read_weights(tmp_path / "expected"))


def test_a_half_applied_update_is_not_saved(shapes, tmp_path, monkeypatch):
    fail_on_call(monkeypatch, Muon, "step", 4, MemoryError())  # after AdamW's step
    with pytest.raises(MemoryError):
        train(shapes, tmp_path, "save_every=2")
    assert read_step(tmp_path) == 2


def test_a_non_finite_loss_does_not_reach_the_weights(shapes, tmp_path, monkeypatch):
    train(shapes, tmp_path / "expected", "steps=2", "warmup_steps=0", "decay_fraction=0")
    calls = []

    def compute_nan_once(predict, clean, *args):
        calls.append(None)
        return compute_noise_loss(predict, clean * (torch.nan if len(calls) == 3 else 1), *args)

    monkeypatch.setattr("train.losses.objective.compute_noise_loss", compute_nan_once)
    with pytest.raises(NumericalError, match="not finite at step 3") as raised:
        train(shapes, tmp_path / "actual", "warmup_steps=0", "decay_fraction=0")
    assert not isinstance(raised.value, InputError) and read_step(tmp_path / "actual") == 2
    assert torch.equal(read_weights(tmp_path / "actual"), read_weights(tmp_path / "expected"))


def test_diverged_weights_do_not_replace_the_last_checkpoint(shapes, tmp_path, monkeypatch):
    train(shapes, tmp_path, "steps=2")
    expected = read_weights(tmp_path)
    monkeypatch.setattr("train.trainer.compute_learning_rate", lambda config, step: 1e4)
    with pytest.raises(NumericalError, match="lower learning_rate"):
        train(shapes, tmp_path, "steps=50", "save_every=50")
    assert torch.equal(read_weights(tmp_path), expected) and read_step(tmp_path) == 2


def test_a_png_that_is_corrupt_in_the_middle_is_skipped_and_reported(tmp_path, capsys):
    data = write_shapes(tmp_path / "data")
    noise = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(data / "train/train5.png")
    zero_bytes(data / "train/train5.png", count=1000)
    train(data, tmp_path / "run", "steps=4")
    assert read_step(tmp_path / "run") == 4 and "train5.png" in "".join(capsys.readouterr())


def test_names_that_are_not_utf_8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    try:
        data = write_shapes(tmp_path / name, 3)
    except OSError:
        pytest.skip("the file system accepts only UTF-8 names")
    annotations = data / "train/_annotations.coco.json"
    document = json.loads(annotations.read_text())
    document["images"][0] |= {"file_name": f"{name}.png"}
    annotations.write_text(json.dumps(document))
    (data / "train/train0.png").rename(data / f"train/{name}.png")
    for steps in (1, 2):
        train(data, tmp_path / f"run-{name}", "views=3", f"steps={steps}", "sample_every=1")
    assert read_step(tmp_path / f"run-{name}") == 2


def test_box_weighting_changes_the_training_loss_and_not_the_validation_loss(shapes, tmp_path):
    plain, weighted = tmp_path / "plain", tmp_path / "weighted"
    for out, power in [(plain, 0), (weighted, 1)]:
        train(shapes, out, "steps=1", "learning_rate=1e-12", f"box_weighting={power}")
    assert read_curve(weighted) != pytest.approx(read_curve(plain))
    assert read_curve(weighted, "loss/validation") == pytest.approx(read_curve(plain, "loss/validation"))
