import ctypes
import json

import numpy as np
import pytest
import torch
from PIL import Image

from layoutdiff import InputError, Layout, save_png
from layoutdiff.attention_maps import attention_maps
from layoutdiff.autoencoder import latent, tensor_to_images
from layoutdiff.autoencoder.small_decoder import SmallDecoder, load_small_decoder
from layoutdiff.checkpoints.synthetic import create_synthetic_weights
from layoutdiff.checkpoints.weights import DECODER, select_tensors
from layoutdiff.config import SAMPLERS, Sampling
from layoutdiff.errors import DownloadError, NumericalError
from layoutdiff.io.png import METADATA_KEY, read_metadata
from layoutdiff.model.attention import ObjectAwareCrossAttention
from tests.helpers import BEACH, create_tiny_pipeline, get_pixels


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_gives_the_same_image_in_any_batch(sampler):
    pipe, settings = create_tiny_pipeline(), {"sampler": sampler, "num_inference_steps": 4}
    expected = get_pixels(pipe(BEACH, seed=6, **settings).images[0])
    assert np.array_equal(get_pixels(pipe(BEACH, seed=5, num_images=3, **settings).images[1]), expected)
    pipe.batch_size = 3  # as on a GPU
    batch = pipe(BEACH, seed=5, num_images=3, **settings).images
    assert abs(get_pixels(batch[1]) - expected).max() <= 1 < abs(get_pixels(batch[0]) - expected).mean()


@pytest.mark.parametrize(("interval", "steps"), [(0, [1, 2, 3, 4]), (1000, [1, 4])])
def test_fast_steps_skip_previews_but_never_the_first_or_last(pipe, monkeypatch, interval, steps):
    monkeypatch.setattr("layoutdiff.pipeline.progress.PREVIEW_INTERVAL", interval)
    monkeypatch.setattr("layoutdiff.pipeline.progress.SAMPLING_TO_PREVIEW_RATIO", 0)
    *updates, last = pipe.stream([Layout(BEACH)], [0], Sampling(steps=4), previews=True)
    assert [r.progress for r in updates] == pytest.approx([step / 6 for step in (1, 2, 3, 4)], abs=1e-6)
    assert [r.decoding for r in updates] == [False, False, False, True]
    assert [step for step, r in enumerate(updates, start=1) if r.images] == steps
    assert last.progress == 1 and np.array_equal(
        get_pixels(last.images[0]), get_pixels(pipe(BEACH, 0, 4).images[0])
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", -1),
        ("seed", 1.5),
        ("num_inference_steps", 0),
        ("guidance_scale", float("nan")),
        ("guidance_scale", True),
        ("sampler", "euler"),
        ("num_images", 0),
    ],
)
def test_an_invalid_argument_is_reported_by_name_and_value(pipe, name, value):
    with pytest.raises(InputError, match=f"{name} .*{value}"):
        pipe(BEACH, **{name: value})


def test_non_finite_output_is_not_an_input_error():
    pipe = create_tiny_pipeline()
    pipe.model.stem.bias.fill_(torch.nan)
    with pytest.raises(NumericalError, match="non-finite"):
        pipe(BEACH, 0, 1)


def test_a_saved_image_is_reproducible_with_its_colors(tmp_path):
    pipe, path = create_tiny_pipeline(colors=["red", "blue"]), tmp_path / "a.png"
    red, blue = ([BEACH[0] | {"color": color}, *BEACH[1:]] for color in ("red", "blue"))
    save_png(pipe(red, guidance_scale=3, sampler="ddim", num_inference_steps=5).images[0], path)
    settings = [read_metadata(path)[key] for key in ("seed", "steps", "guidance_scale", "sampler")]
    expected = get_pixels(Image.open(path))
    assert np.array_equal(get_pixels(pipe(Layout.load(path), *settings).images[0]), expected)
    assert not np.array_equal(get_pixels(pipe(blue, *settings).images[0]), expected)


def test_each_stage_of_a_build_up_continues_the_one_before():
    pipe = create_tiny_pipeline(latent=True, inpainting=True)
    sky, sea, sand = map(get_pixels, pipe.build_up(BEACH, 3, 2).images)
    assert abs(sky - get_pixels(pipe(BEACH[:1], 3, 2).images[0])).max() <= 1
    assert np.array_equal(sea[:45], sky[:45]) and np.array_equal(sand[:84], sea[:84])
    assert (sea != sky)[54:92].mean() > 0.5 and (sand != sea)[93:].mean() > 0.5


def test_the_pipeline_does_not_configure_the_allocator(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: pytest.fail("it loaded a C library"))
    assert create_tiny_pipeline()(BEACH, 0, 1).images


def test_attention_maps_leave_no_hooks_behind(monkeypatch):
    pipe = create_tiny_pipeline()
    maps = attention_maps(pipe, Image.new("RGB", (20, 10)), BEACH)
    assert maps.shape == (3, 16, 16) and maps.min() > 0 and maps.sum(dim=0).max() < 1
    monkeypatch.setattr(ObjectAwareCrossAttention, "compute_slot_weights", lambda *_: pytest.fail("hooked"))
    pipe(BEACH, 0, 1)


class TestDecoders:
    @pytest.fixture
    def offline_pipe(self, monkeypatch):
        def fetch_hub_model(*_):
            raise DownloadError("no connection")

        monkeypatch.setattr(latent, "fetch_hub_model", fetch_hub_model)
        return create_tiny_pipeline(latent=True)

    @torch.no_grad()
    def check_decoder(self, pipe, decoder, name):
        *_, latents = pipe.sample([Layout(BEACH)], [0], Sampling(steps=2))
        image = pipe(BEACH, 0, 2).images[0]
        assert abs(get_pixels(image) - get_pixels(tensor_to_images(decoder(latents))[0])).max() <= 1
        metadata = json.loads(image.info[METADATA_KEY])
        assert (metadata["decoder"], metadata["draft"]) == (name, name == "small")

    def test_the_default_is_the_models_own_and_needs_no_download(self, offline_pipe):
        decoder = SmallDecoder(offline_pipe.config.decoder)
        decoder.load_state_dict(dict(select_tensors(create_synthetic_weights(offline_pipe.config), DECODER)))
        offline_pipe.load_decoder()
        self.check_decoder(offline_pipe, decoder, "model")
        assert not offline_pipe.needs_autoencoder

    def test_a_draft_uses_the_small_decoder(self, offline_pipe):
        offline_pipe.draft = True
        self.check_decoder(offline_pipe, load_small_decoder(torch.device("cpu"), torch.float32), "small")

    def test_the_autoencoder_is_selectable(self, offline_pipe):
        offline_pipe.decoder = "autoencoder"
        with pytest.raises(DownloadError):
            offline_pipe.load_decoder()

    def test_a_model_without_its_own_decoder_rejects_that_choice(self, pipe):
        with pytest.raises(InputError, match="decoder must be autoencoder for this model, not 'model'"):
            pipe.decoder = "model"


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_progress_is_reported_after_each_step_without_decoding_a_preview(pipe, monkeypatch, sampler):
    monkeypatch.setattr(pipe.autoencoder, "preview", None)
    fractions = []
    pipe(BEACH, 0, 4, sampler=sampler, progress=fractions.append)
    assert len(fractions) > 2 and fractions == sorted(set(fractions)) and fractions[-1] == 1
