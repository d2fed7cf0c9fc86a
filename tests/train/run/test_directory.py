import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageOps

from layoutdiff import InputError
from layoutdiff.checkpoints import read_model
from tests.helpers import write_shapes
from tests.train.helpers import read_step, read_weights, train
from train import loop
from train.config.arguments import parse_arguments
from train.config.presets import NETWORKS


@pytest.fixture
def format_1_run(tmp_path):
    """Written by commit 462dfe4: `data`, a `run` at step 3, and the weights that it reached at step 6.

    The run's tensors were rounded to powers of two before it saved them, so that they compress.
    """
    with tarfile.open(Path(__file__).with_name("format_1_run.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def update_manifest(directory, update):
    path = directory / "run.json"
    path.write_text(json.dumps(update(json.loads(path.read_text()))))


@pytest.mark.parametrize("has_model", [True, False], ids=["complete", "killed before its first export"])
def test_a_run_of_format_1_resumes_to_the_same_weights(has_model, format_1_run):
    run = format_1_run / "run"
    for name in [] if has_model else ["config.json", "model.safetensors"]:
        (run / name).unlink()
    train(format_1_run / "data", run, "steps=6", "decay_fraction=0")
    expected = json.loads((format_1_run / "expected.json").read_text())["every_500th_weight"]
    torch.testing.assert_close(read_weights(run)[::500], torch.tensor(expected), rtol=0, atol=2e-5)


@pytest.mark.parametrize("has_config", [True, False])
def test_a_run_of_format_1_stays_unmasked(has_config, format_1_run, monkeypatch):
    masked = replace(NETWORKS["debug"].architecture, mask_padding=True)  # as the paper's networks now are
    monkeypatch.setitem(NETWORKS, "debug", replace(NETWORKS["debug"], architecture=masked))
    if not has_config:
        (format_1_run / "run/config.json").unlink()
    train(format_1_run / "data", format_1_run / "run", "steps=3", "decay_fraction=0")
    assert not read_model(format_1_run / "run")[0].architecture.mask_padding


def test_a_run_of_format_1_keeps_the_defaults_of_its_version(format_1_run):
    run = format_1_run / "run"
    stored = {"init": "deleted", "classes": ["sky", "sea", "tree"], "batch_size": 2}
    update_manifest(run, lambda fields: {k: v for k, v in fields.items() if k != "alignment"} | stored)
    with pytest.raises(InputError, match="alignment=0"):
        train(format_1_run / "data", run, "steps=4", "decay_fraction=0", "alignment=1")
    train(format_1_run / "data", run, "steps=4", "decay_fraction=0")
    assert read_step(run) == 4 and stored.items() <= json.loads((run / "run.json").read_text()).items()


def test_a_run_never_overwrites_another(shapes, tmp_path):
    train(shapes, run := tmp_path / "run", "steps=1")
    expected = read_weights(run)
    for data, out, overrides, message in [
        (shapes, run, ["seed=1"], "seed=0, not 1"),
        (shapes, run, ["learning_rate=0.1"], "learning_rate=0.002, not 0.1"),
        (write_shapes(tmp_path / "data", 5), run, [], "other data"),
        (shapes, tmp_path / "data", [], "contains other files"),
    ]:
        with pytest.raises(InputError, match=message):
            train(data, out, *overrides)
    (run / "state.pt").unlink()  # as users do, to save space
    with pytest.raises(InputError, match="holds a model"):
        train(shapes, run)
    assert torch.equal(read_weights(run), expected)


def test_moved_data_resumes_and_a_replaced_image_does_not(shapes, tmp_path):
    train(shapes, run := tmp_path / "run", "steps=1")
    data = shutil.copytree(shapes, tmp_path / "moved", copy_function=shutil.copyfile)
    train(data, run, "steps=2")
    with Image.open(path := data / "train/train3.png") as image:
        ImageOps.invert(image).save(path)
    with pytest.raises(InputError, match="were replaced"):
        train(data, run, "steps=3")
    assert read_step(run) == 2


def test_the_state_alone_restores_the_model(shapes, tmp_path, tiny_model):
    init, run = shutil.copytree(tiny_model, tmp_path / "init"), tmp_path / "run"
    train(shapes, run, f"init={init}", "steps=1", "save_precision=bfloat16")
    expected = read_weights(run)
    shutil.rmtree(init)
    for name in ("config.json", "model.safetensors"):
        (run / name).write_text("corrupt")
    train(shapes, run, f"init={init}", "steps=1")
    assert torch.equal(read_weights(run), expected) and read_weights(run).dtype == torch.bfloat16


@pytest.mark.parametrize(
    "update",
    [
        lambda f: None,
        lambda f: [],
        lambda f: {},
        lambda f: f | {"steps": None},
        lambda f: f | {"sampling": 3},
    ],
)
def test_a_corrupt_manifest_is_named(update, format_1_run):
    update_manifest(format_1_run / "run", update)
    with pytest.raises(InputError, match=r"run\.json"):
        train(format_1_run / "data", format_1_run / "run")


@pytest.mark.parametrize("override", ["seed=1", "architecture.width=64"])
def test_the_state_of_another_run_is_refused(override, shapes, tmp_path):
    train(shapes, tmp_path / "run", "steps=1")
    train(shapes, tmp_path / "other", "steps=1", override)
    shutil.copy(tmp_path / "other/state.pt", tmp_path / "run")
    with pytest.raises(InputError, match=r"state\.pt belongs to a different run"):
        train(shapes, tmp_path / "run")


def test_the_temporary_files_of_a_killed_run_are_deleted(format_1_run):
    paths = [format_1_run / "run" / name for name in (".tmpAb12Cd", ".0123abcd.partial.pt")]
    for path in paths:
        path.touch()
    train(format_1_run / "data", format_1_run / "run", "steps=3", "decay_fraction=0")
    assert not any(path.exists() for path in paths)


@pytest.mark.parametrize("recipe", ["starter", "starter-polish", "directory"])
def test_a_run_of_a_former_starter_preset_resumes_with_its_own_settings(recipe, format_1_run):
    run = format_1_run / "run"
    update_manifest(run, lambda fields: fields | {"network": "starter"})
    argv = [str(run)] if recipe == "directory" else [recipe, f"out={run}"]
    for steps in (4, 6):  # from format 1, and from its conversion
        loop.train(parse_arguments([*argv, f"data={format_1_run}/data", f"steps={steps}"]))
    expected = json.loads((format_1_run / "expected.json").read_text())["every_500th_weight"]
    torch.testing.assert_close(read_weights(run)[::500], torch.tensor(expected), rtol=0, atol=2e-5)


def test_a_fine_tune_without_added_inputs_resumes_without_them(shapes, tmp_path, tiny_model):
    run, plain = tmp_path / "run", ["architecture.box_map=false", "architecture.inpainting=false"]
    train(shapes, run, f"init={tiny_model}", "steps=1", "batch_size=1", *plain, preset="finetune")
    train(shapes, run, "steps=2", preset="finetune")
    assert read_step(run) == 2 and read_model(run)[0].architecture == read_model(tiny_model)[0].architecture
