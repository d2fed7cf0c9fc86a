"""The starter's recipe, with every phase, on a tiny network."""

import shutil
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from accelerate import Accelerator

from layoutdiff import InputError, LayoutDiffusionPipeline
from layoutdiff.autoencoder import LatentAutoencoder
from layoutdiff.autoencoder.small_decoder import SmallDecoder
from layoutdiff.checkpoints import read_model
from layoutdiff.config import DecoderArchitecture
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.model import make_inpainting_context
from tests.helpers import BEACH
from tests.train.helpers import (
    make_config,
    mock_autoencoder,
    read_curve,
    read_step,
    read_weights,
    train,
    write_latent_model,
)
from train import decoder_trainer, loop
from train.config.arguments import parse_arguments
from train.config.presets import PRESETS
from train.data.examples import Batch
from train.initialization import create_model, load_base_model
from train.losses.features import FeatureExtractor
from train.run.monitor import Monitor
from train.trainer import Trainer

SHAPE = {"side": 4, "width": 32, "head_width": 32, "multipliers": 1, "layout_width": 32, "fusion_layers": 1}
TINY_STARTER = [f"architecture.{key}={value}" for key, value in SHAPE.items()]
TINY_STARTER += ["steps=4", "distillation_steps=2", "decoder_steps=4", "batch_size=2", "workers=0"]


@pytest.fixture(autouse=True)
def _mock_pretrained_networks(monkeypatch, cache):
    def extract_from_pixels(self, x):
        return F.adaptive_avg_pool2d(x, 16).flatten(2).mT.repeat(1, 1, 128)

    def run_layers(self, x, layer_count=12):
        return [
            F.pad(F.avg_pool2d(x, 14).flatten(2).mT.repeat(1, 1, 128), (0, 0, 1, 0), value=1)
        ] * layer_count

    mock_autoencoder(monkeypatch)
    monkeypatch.setattr(FeatureExtractor, "normalize_patches", lambda self, tokens: tokens[:, 1:].float())
    monkeypatch.setattr(FeatureExtractor, "extract_from_pixels", extract_from_pixels)
    monkeypatch.setattr(FeatureExtractor, "run_layers", run_layers)
    monkeypatch.setattr(decoder_trainer, "ARCHITECTURE", DecoderArchitecture((16, 16, 16), (1, 1, 1)))


def test_the_phases_follow_each_other_and_scale_with_steps():
    config = make_config(
        "d",
        "o",
        "steps=4",
        "perceptual_fraction=0.5",
        "distillation_steps=1",
        "decoder_steps=2",
        preset="starter",
    )
    expected = [*["denoising"] * 2, *["perceptual"] * 2, "distillation", *["decoder"] * 2]
    assert list(map(config.get_phase, range(config.total_steps))) == expected
    preset = PRESETS["starter"]
    doubled = make_config("d", "o", f"steps={2 * preset.steps}", preset="starter")
    assert doubled.total_steps == 2 * preset.total_steps


def test_a_run_that_is_stopped_after_every_step_reaches_the_same_model(shapes, tmp_path, monkeypatch):
    train(shapes, tmp_path / "expected", *TINY_STARTER, "sample_every=10", preset="starter")
    pipe = LayoutDiffusionPipeline.from_pretrained(tmp_path / "expected")
    assert pipe([BEACH[0] | {"color": "blue"}], seed=0).images[0].size == (32, 32)

    def interrupt(self, loss):
        raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "log_step", interrupt)
    run, models = tmp_path / "actual", []
    for step in range(1, 11):
        with pytest.raises(KeyboardInterrupt):
            loop.train(parse_arguments([str(run)])) if step > 1 else train(
                shapes, run, *TINY_STARTER, preset="starter"
            )
        config = read_model(run)[0]
        models.append((config.architecture.guidance_input, bool(config.decoder), read_weights(run)))
    is_distilled, has_decoder, weights = zip(*models, strict=True)
    assert is_distilled == (False,) * 5 + (True,) * 5 and has_decoder == (False,) * 9 + (True,)
    assert torch.equal(weights[4], weights[3])  # a half-distilled network is not exported
    assert torch.equal(weights[-1], read_weights(tmp_path / "expected"))

    for override in ("steps=5", "steps=3", "distillation_steps=3", "distillation_steps=0", "decoder_steps=0"):
        with pytest.raises(InputError, match=f"written with {override.partition('=')[0]}="):
            loop.train(parse_arguments([str(run), override]))
    assert read_step(run) == 10


def test_a_finished_run_can_gain_a_decoder_that_learns(shapes, tmp_path):
    init, run = write_latent_model(tmp_path / "init", {"side": 4}), tmp_path / "run"
    train(shapes, run, f"init={init}", "steps=1", "views=1")
    network = read_model(run)[1]["stem.weight"]
    shutil.rmtree(init)
    loop.train(parse_arguments([str(run), "decoder_steps=40", "save_every=50"]))
    config, tensors = read_model(run)
    assert config.decoder and torch.equal(tensors["stem.weight"], network)
    _, first, *_, last = read_curve(run)
    assert last < 0.8 * first


def test_the_distillation_target_is_the_guided_velocity_in_the_hole(tmp_path):
    init = write_latent_model(tmp_path, {"inpainting": True}, colors=("red",))
    config = make_config("d", "o", f"init={init}", "distillation_steps=1")
    model = create_model(config, load_base_model(config), Vocabulary(["a", "b"]))
    trainer = Trainer(config, model, Accelerator(cpu=True), torch.float32)
    clean, noise = torch.randn(2, 1, 4, 8, 8)
    classes, colors, known_mask = (
        torch.tensor([[0, 1, 3]]),
        torch.tensor([[0, 1, 0]]),
        torch.zeros(1, 1, 8, 8),
    )
    boxes = torch.tensor([[[0, 0, 2, 0.5], [0.1, 0.1, 0.6, 0.6], [0, 0, 0, 0]]])
    known_mask[..., :3] = 1
    batch = Batch(clean, classes, boxes, torch.tensor([0.3]), noise, colors, known_mask)

    def predict_guided(x, t, guidance_scale, **conditioning):
        context, empty_boxes = (
            make_inpainting_context(clean, known_mask),
            boxes * torch.tensor([[1], [0], [0]]),
        )
        empty = model.network(x, t, torch.tensor([[0, 3, 3]]), empty_boxes, None, context)
        guided = empty + guidance_scale * (model.network(x, t, classes, boxes, colors, context) - empty)
        return guided.where(known_mask == 0, noise - clean)

    def compute_loss(network):
        guided_batch = batch._replace(guidance_scale=torch.tensor([4.0]))
        return trainer.objective.compute_training_loss(network, guided_batch, "distillation")

    assert compute_loss(predict_guided) < 1e-8 and compute_loss(model.network) > 1e-3


@pytest.mark.parametrize("is_accurate", [True, False])
def test_fine_tuning_keeps_only_an_accurate_decoder(is_accurate, shapes, tmp_path, monkeypatch):
    init = write_latent_model(tmp_path / "init", decoder=DecoderArchitecture((8, 8, 8), (1, 1, 1)))
    monkeypatch.setattr(LatentAutoencoder, "try_load", lambda self: True)
    monkeypatch.setattr(LatentAutoencoder, "decode", lambda self, z: F.interpolate(z[:, :3], scale_factor=8))
    if is_accurate:  # otherwise it has random weights
        monkeypatch.setattr(SmallDecoder, "forward", lambda self, z: LatentAutoencoder.decode(None, z) + 0.05)
    for steps in (1, 2):
        train(shapes, tmp_path / "run", f"init={init}", f"steps={steps}", "views=1")
        assert bool(read_model(tmp_path / "run")[0].decoder) == is_accurate


def test_fine_tuning_drops_the_guidance_input(shapes, tmp_path):
    init = write_latent_model(tmp_path / "init", {"guidance_input": True})
    train(shapes, tmp_path / "run", f"init={init}", "steps=1", "views=1", preset="finetune")
    before, after = (read_model(path)[0].architecture for path in (init, tmp_path / "run"))
    assert after == replace(before, guidance_input=False, box_map=True, inpainting=True)
    with pytest.raises(InputError, match="set by distillation_steps"):
        train(shapes, tmp_path / "other", f"init={init}", "architecture.guidance_input=true")
