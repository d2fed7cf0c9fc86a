"""Preprocessing for networks trained on ImageNet."""

import numpy as np
import torch
from PIL import Image

from layoutdiff.io.threads import map_files


def preprocess_imagenet(
    images: list[Image.Image], side: int, device: torch.device | None = None
) -> torch.Tensor:
    """Only bytes go to `device`: converting them on the host takes longer than a GPU's forward pass."""
    arrays = map_files(
        lambda i: np.asarray(i.resize((side, side), Image.Resampling.BICUBIC)), images, "resizing"
    )
    return normalize_imagenet(torch.from_numpy(np.stack(arrays)).to(device).permute(0, 3, 1, 2) / 255)


def normalize_imagenet(x: torch.Tensor) -> torch.Tensor:
    """From RGB in [0, 1] to what networks that were trained on ImageNet expect."""
    mean, std = x.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (x - mean) / std
