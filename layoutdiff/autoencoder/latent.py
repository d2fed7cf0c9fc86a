"""Stable Diffusion's autoencoder, or another of diffusers' `AutoencoderKL`."""

import logging
import re
import threading
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from layoutdiff.autoencoder.kl import create_autoencoder_kl
from layoutdiff.autoencoder.pixels import PixelAutoencoder
from layoutdiff.autoencoder.small_decoder import load_small_decoder
from layoutdiff.config import SD_VAE
from layoutdiff.errors import InputError, LayoutDiffError, get_first_line
from layoutdiff.io.download import Progress
from layoutdiff.io.hub import fetch_hub_model
from layoutdiff.io.parsing import read_json
from layoutdiff.runtime.construction import (
    assign_weights,
    check_shapes,
    get_shapes,
    without_parameter_storage,
)
from layoutdiff.runtime.optimization import optimize_for_inference

LATENT_SCALE = 0.18215  # brings Stable Diffusion's latents near unit variance
AUTOENCODER_FILES = ("config.json", "diffusion_pytorch_model.safetensors")
# Seconds until `try_load` retries, by consecutive failures. Offline, not every image waits for a timeout.
RETRY_DELAYS = (0, 10, 60)
# Published autoencoders predate diffusers' present names for the attention layers.
LEGACY_LAYER_NAMES = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}


class LatentAutoencoder(PixelAutoencoder):
    """Loads on first use, so training on cached latents never loads it."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        self.name, self.device, self.dtype = name, device, dtype
        self.has_small_decoder = name == SD_VAE  # it was distilled from that autoencoder's latents
        self._vae: Any = None
        self._lock = threading.Lock()
        self._failure_count, self._retry_time = 0, -float("inf")

    def load(self, progress: Progress | None = None) -> Any:
        with self._lock:
            if self._vae is None:
                directory = fetch_hub_model(self.name, AUTOENCODER_FILES, progress)
                self._vae = optimize_for_inference(_read_vae(directory, self.device, self.dtype))
            return self._vae

    def try_load(self, progress: Progress | None = None) -> bool:
        if self._vae is None and monotonic() >= self._retry_time:
            try:
                self.load(progress)
            except (LayoutDiffError, OSError) as error:
                if not self.has_small_decoder:
                    raise
                if not self._failure_count:
                    logging.getLogger(__name__).warning("Using the small decoder, which is softer: %s", error)
                self._retry_time = monotonic() + RETRY_DELAYS[: self._failure_count + 1][-1]
                self._failure_count += 1
        return self._vae is not None

    def encode(self, x: Tensor) -> Tensor:
        return self.encode_posterior(x)[0]

    @torch.no_grad()
    def encode_posterior(self, x: Tensor) -> tuple[Tensor, Tensor]:
        vae = self.load()
        moments = vae.encoder(self._convert(x))
        mean, log_variance = (vae.quant_conv(moments) if vae.quant_conv else moments).float().chunk(2, dim=1)
        return mean * LATENT_SCALE, (log_variance.clamp(-30, 20) / 2).exp() * LATENT_SCALE

    @torch.no_grad()
    def decode(self, z: Tensor) -> Tensor:
        vae, z = self.load(), self._convert(z / LATENT_SCALE)
        return vae.decoder(vae.post_quant_conv(z) if vae.post_quant_conv else z).float()

    @torch.no_grad()
    def preview(self, z: Tensor) -> Tensor:
        return self._small_decoder(self._convert(z)).float() if self.has_small_decoder else self.decode(z)

    @cached_property
    def _small_decoder(self) -> nn.Module:
        return optimize_for_inference(load_small_decoder(self.device, self.dtype))

    def _convert(self, x: Tensor) -> Tensor:
        return x.to(self.device, self.dtype, memory_format=torch.channels_last)


def _read_vae(directory: Path, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Not diffusers' `from_pretrained`, which patches `nn.Module` and the default dtype for every thread."""
    config_path, weights_path = (directory / name for name in AUTOENCODER_FILES)
    try:
        with without_parameter_storage():
            vae = create_autoencoder_kl(dict(read_json(config_path)))
        tensors = {_update_name(name): tensor for name, tensor in load_file(weights_path).items()}
        check_shapes(get_shapes(tensors), get_shapes(vae.state_dict()))
    except (FileNotFoundError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"the autoencoder in {directory} is corrupt: {get_first_line(error)}") from None
    return assign_weights(vae, tensors.items(), device, dtype)


def _update_name(name: str) -> str:
    return re.sub(
        r"(?<=\.attentions\.0\.)\w+", lambda layer: LEGACY_LAYER_NAMES.get(layer[0], layer[0]), name
    )
