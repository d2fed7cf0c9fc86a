"""The start of a block in one pass: concatenation, group norm, modulation, SiLU and pooling."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from layoutdiff.runtime.kernels import LAUNCH_OPTIONS
from layoutdiff.runtime.kernels.tiles import (
    TILE_CELLS,
    TILE_CHANNELS,
    FeatureMap,
    get_grid,
    get_input_cells,
    locate_tile,
)

TILE_MOMENTS = tl.constexpr(2048)  # chunks × channels that one program reads at once


def normalize(
    norm: nn.GroupNorm,
    parts: Sequence[FeatureMap],
    *,
    input_bias: Tensor | None = None,
    modulation: Tensor | None = None,
    activate: bool = False,
    downsample: bool = False,
) -> Tensor:
    """pool(silu(norm(x + input_bias)·(1 + scale) + shift)), where x is the concatenation of `parts`.

    The moments must include `input_bias`. `modulation` [B, 2K] is the scale beside the shift.
    """
    return apply_affine(parts, compute_affine(norm, parts, input_bias, modulation), activate, downsample)


def get_group_sizes(norm: nn.GroupNorm) -> tuple[int, int, int]:
    """The channels, the channels per group, and those padded to a tile."""
    group_size = norm.num_channels // norm.num_groups
    return norm.num_channels, group_size, max(8, triton.next_power_of_2(group_size))


def compute_affine(
    norm: nn.GroupNorm, parts: Sequence[FeatureMap], input_bias: Tensor | None, modulation: Tensor | None
) -> Tensor:
    """[B, 2, K]: the gain and offset that replace the norm, its input's bias and its modulation."""
    moments = torch.cat([part.moments for part in parts], dim=3) if len(parts) > 1 else parts[0].moments
    (batch_size, chunk_count, _, channels), (height, width) = moments.shape, parts[0].values.shape[2:]
    affine = moments.new_empty(batch_size, 2, channels)
    parameters = (norm.weight, norm.bias, norm.eps, input_bias, modulation)
    sizes = (chunk_count, height * width, *get_group_sizes(norm))
    _compute_affine[norm.num_groups, batch_size](moments, affine, *parameters, *sizes, **LAUNCH_OPTIONS)
    return affine


def apply_affine(
    parts: Sequence[FeatureMap], affine: Tensor, activate: bool, downsample: bool = False
) -> Tensor:
    (batch_size, _, channels), (height, width) = affine.shape, parts[0].values.shape[2:]
    stride, part_channels = 2 if downsample else 1, [part.values.shape[1] for part in parts]
    height, width = height // stride, width // stride
    y = parts[0].values.new_empty(batch_size, height, width, channels).movedim(-1, 1)
    slices = zip(parts, affine.split(part_channels, dim=2), y.split(part_channels, dim=1), strict=True)
    for (x, _), part_affine, output in slices:
        sizes = (height * width, width, x.shape[1], channels, stride)
        _apply_affine[get_grid(output, TILE_CELLS)](
            x, part_affine, output, *sizes, activate, **LAUNCH_OPTIONS
        )
    return y


@triton.jit
def locate_group(group_size: tl.tensor, padded_group_size: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's image, its channels, and the mask of those that are in its group."""
    offsets = tl.arange(0, padded_group_size)
    return tl.program_id(1), tl.program_id(0) * group_size + offsets, offsets < group_size


@triton.jit
def compute_statistics(
    sums: tl.tensor, squares: tl.tensor, count: tl.tensor, eps: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """A group's mean and reciprocal standard deviation, from the moments of its `count` values."""
    mean = tl.sum(sums) / count
    return mean, tl.rsqrt(tl.maximum(tl.sum(squares) / count - mean * mean, 0.0) + eps)


@triton.jit
def sum_chunks(
    moments: tl.tensor,
    image: tl.tensor,
    k: tl.tensor,
    in_group: tl.tensor,
    chunk_count: tl.tensor,
    channels: tl.tensor,
    padded_group_size: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Both moments of the channels `k`, over all of one image."""
    step: tl.constexpr = TILE_MOMENTS // padded_group_size
    sums, squares = (
        tl.zeros((step, padded_group_size), tl.float32),
        tl.zeros((step, padded_group_size), tl.float32),
    )
    for start in range(0, chunk_count, step):
        chunks = start + tl.arange(0, step)[:, None]
        pointers = moments + (image * chunk_count + chunks) * 2 * channels + k[None, :]
        sums += tl.load(pointers, (chunks < chunk_count) & in_group[None, :], 0.0)
        squares += tl.load(pointers + channels, (chunks < chunk_count) & in_group[None, :], 0.0)
    return tl.sum(sums, 0), tl.sum(squares, 0)


@triton.jit(do_not_specialize=["chunk_count", "cell_count", "group_size"])
def _compute_affine(
    moments: tl.tensor,
    affine: tl.tensor,
    norm_weight: tl.tensor,
    norm_bias: tl.tensor,
    eps: tl.tensor,
    input_bias: tl.tensor,
    modulation: tl.tensor,
    chunk_count: tl.tensor,
    cell_count: tl.tensor,
    channels: tl.tensor,
    group_size: tl.tensor,
    padded_group_size: tl.constexpr,
) -> None:
    """For one group of one image, each channel's gain and offset that replace the whole norm."""
    image, k, in_group = locate_group(group_size, padded_group_size)
    sums, squares = sum_chunks(moments, image, k, in_group, chunk_count, channels, padded_group_size)
    mean, rstd = compute_statistics(sums, squares, cell_count * group_size, eps)

    gain = tl.load(norm_weight + k, in_group).to(tl.float32) * rstd
    offset = tl.load(norm_bias + k, in_group).to(tl.float32) - mean * gain
    if input_bias is not None:
        offset += tl.load(input_bias + k, in_group).to(tl.float32) * gain
    index = image * 2 * channels + k  # in both `modulation` and `affine`
    if modulation is not None:
        scale = 1 + tl.load(modulation + index, in_group).to(tl.float32)
        gain *= scale
        offset = offset * scale + tl.load(modulation + index + channels, in_group).to(tl.float32)
    tl.store(affine + index, gain, in_group)
    tl.store(affine + index + channels, offset, in_group)


@triton.jit(do_not_specialize=["cell_count", "width"])
def _apply_affine(
    x: tl.tensor,
    affine: tl.tensor,
    y: tl.tensor,
    cell_count: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    total_channels: tl.tensor,
    stride: tl.constexpr,
    activate: tl.constexpr,
) -> None:
    """`cell_count` and `width` are those of y. x has `channels` of the `total_channels` of the others."""
    image, cells, k = locate_tile(TILE_CELLS, TILE_CELLS)
    mask = (cells < cell_count) & (k < channels)
    gain = tl.load(affine + image * 2 * total_channels + k, k < channels)
    offset = tl.load(affine + (image * 2 + 1) * total_channels + k, k < channels)
    x += image * cell_count * stride * stride * channels + k
    total = tl.zeros((TILE_CELLS, TILE_CHANNELS), tl.float32)
    for tap in tl.static_range(stride * stride):
        values = tl.load(x + get_input_cells(cells, width, tap, stride) * channels, mask) * gain + offset
        total += values * tl.sigmoid(values) if activate else values
    tl.store(y + (image * cell_count + cells) * total_channels + k, total * (1 / (stride * stride)), mask)
