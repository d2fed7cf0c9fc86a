"""A model in memory: loading, saving and identification."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import torch
from PIL import Image
from torch import Tensor

from layoutdiff.autoencoder import create_autoencoder, tensor_to_images
from layoutdiff.checkpoints import read_model
from layoutdiff.checkpoints.directory import write_model_directory
from layoutdiff.checkpoints.networks import build_networks, collect_tensors
from layoutdiff.checkpoints.weights import DECODER, GUIDE, NETWORK, Weights
from layoutdiff.config import ModelConfig
from layoutdiff.errors import NumericalError
from layoutdiff.io.download import Progress
from layoutdiff.model import LayoutDiffusionUNet
from layoutdiff.pipeline.decoding import Decoders
from layoutdiff.runtime import hardware
from layoutdiff.runtime.runner import create_runner


class LoadedModel:
    draft = False  # decode final images with the small decoder, where it applies

    def __init__(
        self,
        config: ModelConfig,
        tensors: Mapping[str, Tensor],
        name: str,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
    ) -> None:
        self.config, self.name, self._weights = config, name, Weights(tensors)
        self.device = hardware.choose_device(device)
        self.dtype = hardware.choose_dtype(self.device, dtype)
        self._networks = build_networks(config, self._weights, self.device, self.dtype)
        self.model: LayoutDiffusionUNet = self._networks[NETWORK]
        self.guide: LayoutDiffusionUNet | None = self._networks.get(GUIDE)
        self.runner = create_runner(self.model)
        self.guide_runner = create_runner(self.guide) if self.guide else None
        self.autoencoder = create_autoencoder(config, self.device, self.dtype)
        self.decoders = Decoders(self.autoencoder, self._networks.get(DECODER))
        # A CPU gains little from batching, and without it an image is reproducible bit for bit.
        self.batch_size = 16 if self.device.type == "cuda" else 1

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path = "starter",
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """`model` is "starter", a release such as "coco-256", a directory, a Hub id or a `.pt` file."""
        # The name is stored in every image, so it omits a local model's parent directories.
        name = Path(model).resolve().name if Path(model).exists() or "~" in str(model) else str(model)
        return cls(*read_model(model, progress), name, device, dtype)

    def save_pretrained(self, folder: str | Path) -> None:
        """Tensors that are unchanged since loading keep their stored precision, 8 bits included."""
        tensors = collect_tensors(self._networks)
        with suppress(FileNotFoundError):  # the source file may have been deleted
            for name, tensor in list(tensors.items()):
                if torch.equal(self._weights[name].to(tensor), tensor):
                    tensors |= self._weights.get_stored(name)
        write_model_directory(Path(folder), self.config, tensors)

    @property
    def needs_autoencoder(self) -> bool:
        """Whether the selected decoder requires a download. Edits always need the encoder."""
        return self.config.autoencoder is not None and self.decoders.selected == "autoencoder"

    def decode(self, z: Tensor, draft: bool = False) -> tuple[Tensor, str | None]:
        """Final pixels, and the name of the decoder that was used; None for a pixel model."""
        pixels, decoder = self.decoders.decode(z, draft or self.draft)
        if not pixels.isfinite().all():
            raise NumericalError(f"{self.name} gave non-finite values in {self.dtype}; try float32")
        return pixels, decoder

    def render_preview(self, z: Tensor) -> Image.Image:
        """Of the batch's first image."""
        return tensor_to_images(self.autoencoder.preview(z[:1]))[0]

    def compute_fingerprint(self) -> str:
        """SHA-256 of the stored weights, with the guide's and the decoder's."""
        return self._weights.compute_fingerprint()
