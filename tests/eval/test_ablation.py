import subprocess
from contextlib import nullcontext
from threading import Event
from types import SimpleNamespace

import pytest
from accelerate.state import AcceleratorState
from PIL import Image

from eval import __main__ as evaluation
from eval import ablation
from eval.results.score import Score
from layoutdiff import InputError
from layoutdiff.checkpoints import read_model
from layoutdiff.data import load_dataset
from tests.train.helpers import FAST, TINY, read_curve
from train import loop
from train.config.arguments import parse_arguments
from train.validation import compute_image_losses


def run_in_process(command, stdout, stderr):
    """Eight interpreters would take most of a minute to import torch."""
    _, _, module, *argv = command
    try:
        loop.train(parse_arguments(argv)) if module == "train" else evaluation.main(argv)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    return subprocess.CompletedProcess(command, 0)


def test_four_variants_are_trained_scored_and_tabulated(shapes, tmp_path, monkeypatch):
    def score_architecture(samples, device):
        a = samples.protocol["model_config"]["architecture"]
        return Score("Region accuracy", 10.0 + a["fusion_layers"] + 20 * a["object_aware"], {})

    monkeypatch.setattr(ablation, "subprocess", SimpleNamespace(run=run_in_process))
    monkeypatch.setattr(loop, "catch_stop_signals", lambda: nullcontext(Event()))  # not the main thread
    monkeypatch.setitem(evaluation.METRICS, "region-accuracy", score_architecture)
    options = [f"--data={shapes}", f"--out={tmp_path}", "--preset=debug", "--limit=2"]
    ablation.main([*FAST, *TINY, "steps=1", "sampling.steps=1", *options, "--metrics", "region-accuracy"])

    rows = [line.split("|")[1:3] for line in (tmp_path / "ablation.md").read_text().splitlines()[2:]]
    scores = {name.strip(): float(value) for name, value in rows}
    assert scores == {"neither": 10, "LFM": 11, "OaCA": 30, "both": 31}
    assert "Loss change (%)" in (tmp_path / "ablation.md").read_text()
    validation_loss = read_curve(tmp_path / "models/LFM", "loss/validation")[-1]
    losses = compute_image_losses(tmp_path / "models/LFM", load_dataset(shapes, "val"), repeats=1)
    assert losses.mean() == pytest.approx(validation_loss, rel=1e-4) and len(losses) == 6
    assert read_model(tmp_path / "models/LFM")[0].architecture.side == 8
    width, height = Image.open(tmp_path / "ablation.png").size
    assert height / width == pytest.approx(5 / 2, rel=0.05)


def test_a_failed_variant_is_named_with_its_error(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ablation, "VARIANTS", {"both": []})
    (tmp_path / "data").mkdir()
    with pytest.raises(SystemExit, match="incomplete variants: both"):
        ablation.main([f"--data={tmp_path}/data", f"--out={tmp_path}/out", "--preset=debug"])
    assert "both: train failed: error: " in capsys.readouterr().err


@pytest.mark.parametrize("argument", ["--preset=finetune", "--preset=ablation-no-lfm", "step=3"])
def test_a_recipe_that_cannot_be_ablated_is_refused(argument, shapes, tmp_path):
    with pytest.raises(InputError, match=r"from scratch|unknown key"):
        ablation.main([f"--data={shapes}", f"--out={tmp_path}/out", argument])
    assert not (tmp_path / "out").exists()
