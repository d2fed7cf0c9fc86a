import shutil

import numpy as np
import pytest
import torch

from layoutdiff import InputError, LayoutDiffusionPipeline
from layoutdiff.checkpoints import read_model
from layoutdiff.checkpoints.directory import write_model_directory
from layoutdiff.checkpoints.quantization import quantize_weights
from layoutdiff.config import DecoderArchitecture, Sampling
from layoutdiff.layout.vocabulary import Vocabulary
from tests.helpers import BEACH, LABELS
from tests.train.helpers import make_config, mock_autoencoder, read_step, train, write_latent_model
from train.initialization import CLASS_EMBEDDING, create_model, load_base_model


def create_finetuned_model(init, labels, *overrides):
    config = make_config("d", "o", f"init={init}", *overrides, preset="finetune")
    return create_model(config, load_base_model(config), Vocabulary(labels))


def generate(directory, layout=BEACH[:2]):
    return np.asarray(LayoutDiffusionPipeline.from_pretrained(directory)(layout, seed=0).images[0])


def test_fine_tuning_keeps_the_embeddings_of_shared_classes(tiny_model):
    old, new = (
        read_model(tiny_model)[1],
        create_finetuned_model(tiny_model, ["llama", "Tree", "sky"]).network.state_dict(),
    )
    assert torch.equal(new[CLASS_EMBEDDING][[0, 2, 3, 4]], old[CLASS_EMBEDDING][[0, 4, 1, 7]])
    assert all(torch.equal(new[name], old[name]) for name in old if name != CLASS_EMBEDDING)


def test_an_added_stem_input_starts_at_zero(tiny_model):
    model = create_finetuned_model(
        tiny_model, LABELS, "architecture.box_map=true", "architecture.inpainting=true"
    )
    old, new = read_model(tiny_model)[1], model.network.state_dict()
    assert [new[name].any() for name in new if name not in old] == [False] * 3
    assert all(torch.equal(new[name], old[name]) for name in old)


def test_finetune_takes_every_tensor_of_the_starter():
    starter_config, tensors = read_model("starter")
    model = create_finetuned_model("starter", ["llama"])
    actual = model.network.state_dict() | model.frozen_tensors
    assert actual.keys() == tensors.keys()
    assert all(
        torch.equal(t.float(), tensors[name].float()) for name, t in actual.items() if name != CLASS_EMBEDDING
    )
    assert model.config.architecture == starter_config.architecture
    assert (model.config.colors, model.config.decoder) == (starter_config.colors, starter_config.decoder)


def test_finetune_trains_every_optional_input_and_keeps_the_decoder(shapes, tmp_path, monkeypatch):
    mock_autoencoder(monkeypatch)
    init, out = tmp_path / "init", tmp_path / "run"
    inputs, decoder = {"inpainting": True, "box_map": True}, DecoderArchitecture((8, 8, 8), (1, 1, 1))
    config, tensors = read_model(write_latent_model(init, inputs, colors=("red", "green"), decoder=decoder))
    write_model_directory(init, config, quantize_weights(tensors))
    before = dict(read_model(init)[1])

    train(shapes, out, f"init={init}", "steps=2", "sample_every=2", preset="finetune")
    shutil.rmtree(init)
    (out / "decoder.safetensors").unlink()
    train(shapes, out, f"init={init}", "steps=3", preset="finetune")
    after = read_model(out)[1]
    assert all(
        torch.equal(after[name], before[name].float()) for name in before if name.startswith("decoder.")
    )
    for name in ("inpaint_stem.weight", "box_map.projection.weight"):
        assert 1e-5 < (after[name] - before[name]).abs().max() < 1e-2
    # The trees are green, and nothing is red.
    no_color, red, green = (
        (after["embedding.colors.weight"] - before["embedding.colors.weight"]).abs().amax(1)
    )
    assert no_color == red == 0 and 1e-5 < green < 1e-2

    tree = {"label": "tree", "box": [0.1, 0.1, 0.9, 0.9]}
    assert not np.array_equal(generate(out, [tree | {"color": "red"}]), generate(out, [tree]))


def test_a_guide_without_colors_can_join_a_model_with_colors(tmp_path):
    init, guide = (
        write_latent_model(tmp_path / "init", colors=("red",)),
        write_latent_model(tmp_path / "guide"),
    )
    model = create_finetuned_model(init, LABELS, f"guide={guide}")
    assert model.config.sampling.autoguidance == 0.5
    write_model_directory(tmp_path / "out", model.config, model.network.state_dict() | model.frozen_tensors)
    assert not read_model(tmp_path / "out")[1]["guide.embedding.colors.weight"].any()


@pytest.mark.parametrize(
    ("init_sampler", "overrides", "expected"),
    [
        ("renoise", [], ("dpm-solver++", 13)),
        ("renoise", ["perceptual=0.5"], ("renoise", 7)),
        ("ddim", ["perceptual=0.5"], ("renoise", 10)),
        ("late-renoise", [], ("dpm-solver++", 13)),
        ("late-renoise", ["perceptual=0.5"], ("late-renoise", 7)),
        ("ddim", [], ("ddim", 7)),
        ("ddim", ["sampling.sampler=ddpm"], ("ddpm", 200)),
        ("ddim", ["perceptual=0.5", "sampling.sampler=ddpm", "sampling.steps=3"], ("ddpm", 3)),
    ],
)
def test_the_default_sampler_suits_the_loss(init_sampler, overrides, expected, tmp_path):
    init = write_latent_model(tmp_path, sampling=Sampling(init_sampler, steps=7))
    sampling = create_finetuned_model(init, ["sky"], *overrides).config.sampling
    assert (sampling.sampler, sampling.steps) == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [("perceptual=1", "perceptual needs a network"), ("sample_posterior=true", "without an autoencoder")],
)
def test_latent_options_refuse_a_pixel_network(override, message, tiny_model):
    with pytest.raises(InputError, match=message):
        create_finetuned_model(tiny_model, ["sky"], override)


def test_a_guide_joins_a_finished_run_and_stays_until_it_is_removed(shapes, tmp_path, tiny_model):
    guide, run = tmp_path / "guide", tmp_path / "run"
    train(shapes, guide, "steps=1", "architecture.fusion_layers=0")
    train(shapes, run, "steps=2", "sampling.autoguidance=1")
    assert read_model(run)[0].sampling.autoguidance == 0
    unguided = generate(run)
    with pytest.raises(InputError, match="must have this model's classes"):
        train(shapes, run, "steps=2", f"guide={tiny_model}")

    train(shapes, run, "steps=2", f"guide={guide}", "offer=sea")
    assert not np.array_equal(generate(run), unguided)
    guide_tensors = dict(read_model(guide)[1])
    shutil.rmtree(guide)
    for steps, overrides in [(3, []), (4, [f"guide={guide}"])]:
        train(shapes, run, f"steps={steps}", *overrides)
        config, tensors = read_model(run)
        assert (read_step(run), config.sampling.autoguidance, config.offered) == (steps, 1, ("sea",))
        assert all(torch.equal(tensors[f"guide.{name}"], t) for name, t in guide_tensors.items())

    assert create_finetuned_model(run, ["sky"]).config.guide is None
    train(shapes, run, "steps=4", "guide=")
    assert read_model(run)[0].guide is None
