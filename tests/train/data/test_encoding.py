import shutil

import pytest
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from PIL import Image

from layoutdiff.autoencoder import LatentAutoencoder
from layoutdiff.checkpoints import read_model
from layoutdiff.data import load_dataset
from layoutdiff.io.hub import PINNED_REVISIONS
from layoutdiff.perception.pretrained import DINOV2
from tests.helpers import compute_relative_error, write_shapes
from tests.train.helpers import (
    make_config,
    mock_autoencoder,
    read_curve,
    read_weights,
    train,
    write_latent_model,
    zero_bytes,
)
from train.data.encoding import TargetEncoder, create_loader
from train.data.examples import Examples
from train.data.loader import Loader
from train.losses.features import FeatureExtractor


@pytest.fixture
def encoder_inputs(monkeypatch, cache):
    def extract_from_pixels(self, x):
        return F.adaptive_avg_pool2d(x, 16).flatten(2).mT.repeat(1, 1, 128)

    monkeypatch.setattr(FeatureExtractor, "extract_from_pixels", extract_from_pixels)
    return mock_autoencoder(monkeypatch)


@pytest.fixture
def init(tmp_path):
    return write_latent_model(tmp_path / "init")


def create_cached_loader(data, init, *overrides, dataset=None):
    config, model_config = make_config(data, "o", "views=2", *overrides), read_model(init)[0]
    encoder = TargetEncoder(config, model_config, torch.device("cpu"), torch.float32)
    examples = Examples(dataset or load_dataset(data, "train"), model_config, config)
    return create_loader(examples, encoder, Accelerator(cpu=True)), encoder


def test_the_cache_survives_interruption_and_is_shared(shapes, init, encoder_inputs, monkeypatch):
    encode = LatentAutoencoder.encode

    def interrupt_fifth_call(self, x):
        latents = encode(self, x)
        if len(encoder_inputs) == 5:
            raise KeyboardInterrupt
        return latents

    monkeypatch.setattr(LatentAutoencoder, "encode", interrupt_fifth_call)
    with pytest.raises(KeyboardInterrupt):
        create_cached_loader(shapes, init)
    create_cached_loader(shapes, init)
    create_cached_loader(shapes, init, "seed=1")
    assert len(encoder_inputs) == 12 * 2 + 1  # two views per image, and the interrupted call
    # The image is mirrored, not its latent.
    assert any(torch.equal(x, encoder_inputs[0].flip(-1)) for x in encoder_inputs)


@pytest.mark.parametrize("workers", [0, 1])
def test_corrupt_entries_are_encoded_again(workers, shapes, init, encoder_inputs):
    loader, _ = create_cached_loader(shapes, init, "alignment=1")
    [expected], latents = loader.load_batches([range(24)]), loader.examples.latents
    latents.get_path(0).write_bytes(b"")
    latents.get_path(1).write_bytes(latents.get_path(1).read_bytes()[:-100])
    latents.get_path(2).unlink()
    zero_bytes(latents.get_path(3), count=8)
    zero_bytes(loader.examples.features.get_path(4))
    [actual] = loader.load_batches([range(24)], workers)
    assert all(map(torch.equal, actual, expected)) and len(encoder_inputs) == 24 + 4


def test_an_unreadable_image_does_not_stop_encoding(tmp_path, init, encoder_inputs, capsys):
    data = write_shapes(tmp_path / "data", 3)
    dataset = load_dataset(data, "train")
    (data / "train/train1.png").write_bytes(b"corrupt after indexing")
    [batch] = create_cached_loader(data, init, dataset=dataset)[0].load_batches([range(6)])
    assert (len(batch.x), len(encoder_inputs), capsys.readouterr().err.count("train1.png")) == (6, 4, 1)


def test_keys_depend_on_every_network_that_made_the_entry(tmp_path, encoder_inputs, monkeypatch):
    data, vae = write_shapes(tmp_path / "data", 1), tmp_path / "vae"
    vae.mkdir()
    (vae / "config.json").write_text("{}")
    (vae / "diffusion_pytorch_model.safetensors").write_text("first")
    init = write_latent_model(tmp_path / "init", autoencoder=str(vae))

    previous_paths = {}

    def find_changed_caches():
        examples = create_cached_loader(data, init, "alignment=1")[0].examples
        caches = {"latents": examples.latents, "alignment": examples.features}
        changed = {name for name, cache in caches.items() if previous_paths.get(name) != cache.get_path(0)}
        previous_paths.update({name: cache.get_path(0) for name, cache in caches.items()})
        return changed

    assert len(find_changed_caches()) == 2 and not find_changed_caches()
    (vae / "diffusion_pytorch_model.safetensors").write_text("second")
    assert find_changed_caches() == {"latents"}
    monkeypatch.setitem(PINNED_REVISIONS, DINOV2, "0" * 40)
    assert find_changed_caches() == {"alignment"}


@pytest.mark.parametrize("views", [0, 1])
def test_the_posterior_is_sampled_anew_for_each_example(views, tmp_path, init, encoder_inputs):
    data, latents = write_shapes(tmp_path / "data", 1), []
    for value in ("false", "true"):
        loader, encoder = create_cached_loader(data, init, f"views={views}", f"sample_posterior={value}")
        latents += [
            encoder.encode_batch(batch, with_features=False).x for batch in loader.load_batches([range(20)])
        ]
    deviations = latents[1] - latents[0]
    assert deviations.std(dim=0).mean() == pytest.approx(0.25, rel=0.05) and deviations.mean().abs() < 0.02


@pytest.mark.parametrize(("loss", "feature_count"), [("alignment", 12 * 2), ("perceptual", 0)])
def test_cached_targets_train_as_fresh_ones_do(
    loss, feature_count, shapes, init, tmp_path, cache, encoder_inputs, monkeypatch
):
    overrides = [f"init={init}", "views=2", "steps=3", "optimizer=adamw"]
    train(shapes, tmp_path / "cached", *overrides, f"{loss}=1")
    assert len(list(cache.glob("patches/*/*.npy"))) == feature_count
    monkeypatch.setattr("train.loop.create_loader", lambda examples, *args: Loader(examples))
    train(shapes, tmp_path / "fresh", *overrides, f"{loss}=1")
    assert read_curve(tmp_path / "cached") == pytest.approx(read_curve(tmp_path / "fresh"), rel=1e-3)

    train(shapes, tmp_path / "plain", *overrides)
    assert compute_relative_error(read_weights(tmp_path / "plain"), read_weights(tmp_path / "fresh")) > 1e-5


def test_resident_views_give_the_same_batches(tmp_path, init, encoder_inputs):
    data = write_shapes(tmp_path / "data", 4)
    dataset = load_dataset(data, "train")
    (data / "train/train1.png").write_bytes(b"corrupt after indexing")
    loader, _ = create_cached_loader(data, init, "alignment=1", dataset=dataset)
    [expected] = loader.load_batches([range(8)])
    loader.make_resident(torch.device("cpu"), max_bytes=expected.x.nbytes + expected.features.nbytes - 1)
    assert not loader.resident_tensors

    zero_bytes(loader.examples.features.get_path(0))
    loader.make_resident(torch.device("cpu"), max_bytes=expected.x.nbytes + expected.features.nbytes)
    for cache in (loader.examples.latents, loader.examples.features):
        shutil.rmtree(cache.directory)
    encoder_inputs.clear()
    [actual] = loader.load_batches([range(8)], workers=1)
    assert all(map(torch.equal, actual, expected)) and not encoder_inputs


@pytest.mark.parametrize(("gray_count", "expected"), [(1, {1, 2, 3}), (3, {0, 1, 2, 3})])
def test_monochrome_images_are_not_drawn_unless_they_are_the_norm(
    gray_count, expected, tmp_path, init, encoder_inputs
):
    data = write_shapes(tmp_path / "data", 4)
    for path in sorted(data.glob("train/*.png"))[:gray_count]:
        Image.open(path).convert("L").save(path)
    examples = create_cached_loader(data, init, "subject_weighting=true")[0].examples
    assert {examples.get_image_index(examples.get_item(n)) for n in range(80)} == expected
