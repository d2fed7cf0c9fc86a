import json
from dataclasses import replace

import diffusers
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from layoutdiff import InputError
from layoutdiff.autoencoder import LatentAutoencoder, latent
from layoutdiff.config import SD_VAE
from layoutdiff.errors import DownloadError
from tests.helpers import BEACH, compute_relative_error, create_pipeline, create_tiny_config, get_pixels

CPU = torch.device("cpu")


def save_autoencoder(directory, **options):
    torch.manual_seed(0)
    block_types = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    vae = diffusers.AutoencoderKL(
        **block_types | {"block_out_channels": [8] * 4, "norm_num_groups": 4} | options
    )
    vae.save_pretrained(directory)
    return vae.eval()


@pytest.fixture
def directory(tmp_path):
    save_autoencoder(tmp_path)
    return tmp_path


def create_latent_pipeline(autoencoder):
    return create_pipeline(
        replace(create_tiny_config(latent=True, side=8), autoencoder=str(autoencoder), decoder=None)
    )


def generate(pipe):
    image = pipe(BEACH, 0, 1).images[0]
    return get_pixels(image), json.loads(image.info["layoutdiff"])["draft"]


@pytest.mark.parametrize(
    ("options", "package"),
    [
        ({}, "layoutdiff"),
        ({"block_out_channels": [8, 16, 64, 64], "layers_per_block": 2}, "layoutdiff"),
        ({"act_fn": "relu", "use_quant_conv": False, "use_post_quant_conv": False}, "diffusers"),
    ],
)
@torch.no_grad()
def test_encoding_and_decoding_match_diffusers(tmp_path, options, package):
    vae, x = save_autoencoder(tmp_path, **options), torch.randn(2, 3, 64, 96)
    autoencoder = LatentAutoencoder(str(tmp_path), CPU, torch.float32)
    assert type(autoencoder.load()).__module__.startswith(package)
    posterior, (mean, std) = vae.encode(x).latent_dist, autoencoder.encode_posterior(x)
    assert compute_relative_error(mean, 0.18215 * posterior.mean) < 1e-4
    assert compute_relative_error(std, 0.18215 * posterior.std) < 1e-4
    assert compute_relative_error(autoencoder.decode(mean), vae.decode(posterior.mean).sample) < 1e-4


def test_loading_patches_nothing_that_other_threads_use(directory):
    def get_global_state():
        return nn.Module.register_parameter, nn.init.kaiming_uniform_, torch.get_default_dtype()

    expected, observed = get_global_state(), set()
    hook = nn.modules.module.register_module_parameter_registration_hook
    with hook(lambda *_: observed.add(get_global_state())):
        LatentAutoencoder(str(directory), CPU, torch.bfloat16).load()
    assert observed == {expected}


def test_a_missing_tensor_is_an_error(directory):
    tensors = load_file(path := directory / "diffusion_pytorch_model.safetensors")
    del tensors["quant_conv.bias"]
    save_file(tensors, path)
    with pytest.raises(InputError, match=r"is corrupt: missing tensors .* quant_conv\.bias"):
        LatentAutoencoder(str(directory), CPU, torch.float32).load()


def test_a_foreign_autoencoder_never_uses_the_small_decoder(directory):
    pipe = create_latent_pipeline(directory)
    expected, _ = generate(pipe)
    pipe.draft = True
    actual, is_draft = generate(pipe)
    assert np.array_equal(actual, expected) and not is_draft
    z = torch.randn(1, 4, 8, 8)
    assert torch.equal(pipe.autoencoder.preview(z), pipe.autoencoder.decode(z))

    (directory / "config.json").write_text("null")
    with pytest.raises(InputError, match="is corrupt"):
        generate(create_latent_pipeline(directory))


def test_a_failed_load_is_retried_with_increasing_delays(directory, monkeypatch, caplog):
    attempts, now = [], 0

    def fetch_hub_model(*_):
        attempts.append(now)
        if now < 100:
            raise DownloadError("no connection")
        return directory

    monkeypatch.setattr(latent, "fetch_hub_model", fetch_hub_model)
    monkeypatch.setattr(latent, "monotonic", lambda: now)
    pipe, drafts = create_latent_pipeline(SD_VAE), []
    for now in (0, 1, 2, 20, 30, 100, 101):  # noqa: B007
        drafts.append(generate(pipe)[1])
    assert attempts == [0, 1, 20, 100] and drafts == [True] * 5 + [False] * 2
    assert caplog.text.count("no connection") == 1
