"""Differentiable crops around the things of a batch. Their shapes are fixed, as CUDA graphs require."""

from typing import NamedTuple

import torch
from torch import Tensor

MIN_SIDES = (0.05, 0.1)  # of a box's shorter and longer side; a smaller thing has no shape to learn
MAX_SMALL_SIDE, LARGE_PRIORITY = 0.4, 0.2  # the whole image's losses already cover a large thing
MIN_ASPECT_RATIO, MARGINS, MAX_SHIFT = 0.6, (1.1, 1.5), 0.04


class Crops(NamedTuple):
    rows: Tensor  # [M]: the image's index in the batch
    boxes: Tensor  # [M, 4]
    classes: Tensor  # [M]
    is_valid: Tensor  # [M]: False if the batch has too few things


def sample_crops(classes: Tensor, boxes: Tensor, priorities: Tensor, count: int) -> Crops:
    """Without replacement, in proportion to `priorities` [B, N] and favoring small boxes."""
    sizes = boxes[..., 2:] - boxes[..., :2]
    shorter, longer = sizes.aminmax(dim=-1)
    priorities = priorities * (shorter > MIN_SIDES[0]) * (longer > MIN_SIDES[1])
    priorities = priorities * torch.where(longer < MAX_SMALL_SIDE, 1, LARGE_PRIORITY)
    keys = priorities / torch.empty_like(priorities).exponential_()  # Efraimidis and Spirakis 2006
    keys, indices = keys.flatten().topk(min(count, keys.numel()))

    corners, size = boxes.flatten(0, 1)[indices], sizes.flatten(0, 1)[indices]
    size = size.maximum(MIN_ASPECT_RATIO * size.amax(dim=1, keepdim=True))
    size = (size * torch.empty_like(size).uniform_(*MARGINS)).clamp(MIN_SIDES[1], 1)
    shift = size * torch.empty_like(size).uniform_(-MAX_SHIFT, MAX_SHIFT)
    low = ((corners[:, :2] + corners[:, 2:] - size) / 2 + shift).clamp(min=0).minimum(1 - size)
    rows = indices // classes.shape[1]
    return Crops(rows, torch.cat([low, low + size], dim=1), classes.flatten()[indices], keys > 0)


def resize_crops(pixels: Tensor, boxes: Tensor, side: int) -> Tensor:
    """[M, 3, H, H] and [M, 4] → [M, 3, side, side], antialiased bicubic, as one matrix for each axis."""
    length, device = pixels.shape[-1], pixels.device
    low, high = (length * boxes[..., None, None]).chunk(2, dim=1)  # [M, 2, 1, 1]
    step = (high - low) / side
    centers = low + step * (torch.arange(side, device=device)[:, None] + 0.5)  # [M, 2, side, 1]
    d = ((centers - torch.arange(length, device=device) - 0.5) / step.clamp(min=1)).abs()
    kernel = torch.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2)
    across, down = (kernel / kernel.sum(dim=-1, keepdim=True)).to(pixels.dtype).chunk(2, dim=1)
    return down @ pixels @ across.mT
