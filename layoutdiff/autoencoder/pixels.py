"""Images as tensors, and the identity autoencoder of pixel models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from layoutdiff.io.download import Progress


def images_to_tensor(images: Sequence[Image.Image]) -> Tensor:
    """RGB images of one size → [B, 3, H, W] in [−1, 1], channels-last."""
    return torch.from_numpy(np.stack([np.asarray(i) for i in images])).permute(0, 3, 1, 2) / 127.5 - 1


def tensor_to_images(x: Tensor) -> list[Image.Image]:
    pixels = (x.float().clamp(-1, 1) * 127.5 + 127.5).round().byte().permute(0, 2, 3, 1)
    return [Image.fromarray(array) for array in pixels.contiguous().cpu().numpy()]


class PixelAutoencoder:
    """The interface of every autoencoder, implemented as the identity."""

    has_small_decoder = False  # whether `preview` is an approximation of `decode`

    def load(self, progress: Progress | None = None) -> Any:
        """Download and load what `encode` and `decode` need, before their first use. Thread-safe."""

    def try_load(self, progress: Progress | None = None) -> bool:
        """Like `load`, but returns False on a failure if `preview` can replace `decode`."""
        return True

    def encode(self, x: Tensor) -> Tensor:
        return x

    def encode_posterior(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's mean, which is `encode(x)`, and its standard deviation."""
        return x, torch.zeros_like(x)

    def decode(self, z: Tensor) -> Tensor:
        return z

    def preview(self, z: Tensor) -> Tensor:
        """The small decoder, which is fast and needs no download, if it applies; otherwise `decode`."""
        return self.decode(z)
