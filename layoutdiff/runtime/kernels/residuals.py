"""The end of a block in one pass: the bias, the residual, and the moments for the next norm."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from layoutdiff.runtime.kernels import LAUNCH_OPTIONS, SUMMATION_OPTIONS
from layoutdiff.runtime.kernels.tiles import (
    CHUNK_CELLS,
    SUM_CELLS,
    TILE_CELLS,
    TILE_CHANNELS,
    FeatureMap,
    allocate_moments,
    get_grid,
    get_input_cells,
    locate_tile,
    store_moments,
    sum_within_threads,
)

TILE_INPUTS = tl.constexpr(32)  # divides every map's channels, as the norms' group count does
# With 128 registers two programs fit a multiprocessor, so that one loads while the other stores.
PROJECTION_OPTIONS = LAUNCH_OPTIONS | {"num_warps": 8, "num_stages": 4, "maxnreg": 128}


def sum_moments(h: Tensor, bias: Tensor | None = None) -> FeatureMap:
    """h unchanged, with the moments of h + bias."""
    return add_residual(h, bias, None)


def add_residual(h: Tensor, bias: Tensor | None, x: Tensor | None) -> FeatureMap:
    """h + bias + x, which may overwrite h. x is pooled or upsampled if its side is twice or half h's."""
    (_, channels, height, width), stride, repeats = h.shape, 1, 1
    if x is not None:
        x = x.contiguous(memory_format=torch.channels_last)
        stride, repeats = max(x.shape[3] // width, 1), max(width // x.shape[3], 1)
    output, sizes = allocate_moments(h), (height * width, width, channels, stride, repeats)
    _add_residual[get_grid(h, CHUNK_CELLS)](*output, bias, x, *sizes, **SUMMATION_OPTIONS)
    return output


def add_projection(h: Tensor, bias: Tensor, parts: Sequence[Tensor], weight: Tensor) -> FeatureMap:
    """h + bias + a 1×1 convolution of the concatenation of one or two `parts`, which may overwrite h."""
    parts = [part.contiguous(memory_format=torch.channels_last) for part in parts]
    output, (_, channels, height, width) = allocate_moments(h), h.shape
    operands = (bias, parts[0], parts[-1], weight.flatten(1).contiguous())
    sizes = (height * width, channels, parts[0].shape[1], weight.shape[1] - parts[0].shape[1])
    _add_projection[get_grid(h, CHUNK_CELLS)](*output, *operands, *sizes, **PROJECTION_OPTIONS)
    return output


@triton.jit(do_not_specialize=["cell_count", "width"])
def _add_residual(
    h: tl.tensor,
    moments: tl.tensor,
    bias: tl.tensor,
    x: tl.tensor,
    cell_count: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    stride: tl.constexpr,
    repeats: tl.constexpr,
) -> None:
    """`cell_count` and `width` are those of h."""
    image, first_cells, k = locate_tile(CHUNK_CELLS, TILE_CELLS)
    h += image * cell_count * channels + k
    offset = 0.0 if bias is None else tl.load(bias + k, k < channels).to(tl.float32)
    sums = tl.zeros((SUM_CELLS, TILE_CHANNELS), tl.float32)
    squares = tl.zeros((SUM_CELLS, TILE_CHANNELS), tl.float32)
    for start in range(0, CHUNK_CELLS, TILE_CELLS):
        cells = first_cells + start
        mask = (cells < cell_count) & (k < channels)
        total = tl.load(h + cells * channels, mask).to(tl.float32) + offset
        if x is not None:
            residual, sources = (
                x + image * (cell_count * stride * stride // (repeats * repeats)) * channels + k,
                cells,
            )
            if repeats > 1:
                sources = cells // width // repeats * (width // repeats) + cells % width // repeats
            for tap in tl.static_range(stride * stride):
                values = tl.load(residual + get_input_cells(sources, width, tap, stride) * channels, mask)
                total += values.to(tl.float32) * (1 / (stride * stride))
            tl.store(h + cells * channels, total, mask)
        total = tl.where(mask, total, 0.0)
        sums += sum_within_threads(total)
        squares += sum_within_threads(total * total)
    store_moments(moments, sums, squares, k, channels)


@triton.jit(do_not_specialize=["cell_count"])
def _add_projection(
    h: tl.tensor,
    moments: tl.tensor,
    bias: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    weight: tl.tensor,
    cell_count: tl.tensor,
    channels: tl.tensor,
    first_channels: tl.tensor,
    second_channels: tl.tensor,
) -> None:
    image, cells, k = locate_tile(CHUNK_CELLS, CHUNK_CELLS)
    # A partial tile reads its last row or column again, so that the products need no masks.
    rows = image * cell_count + tl.minimum(cells, cell_count - 1)
    weight += tl.minimum(k, channels - 1) * (first_channels + second_channels)
    total = tl.zeros((CHUNK_CELLS, TILE_CHANNELS), tl.float32)
    total = _add_product(total, first + rows * first_channels, weight, first_channels)
    total = _add_product(total, second + rows * second_channels, weight + first_channels, second_channels)

    h += rows * channels + k
    mask = (cells < cell_count) & (k < channels)
    total += tl.load(h, mask).to(tl.float32) + tl.load(bias + k, k < channels).to(tl.float32)
    tl.store(h, total, mask)
    total = tl.where(mask, total, 0.0)
    store_moments(moments, total, total * total, k, channels)


@triton.jit
def _add_product(total: tl.tensor, rows: tl.tensor, columns: tl.tensor, length: tl.tensor) -> tl.tensor:
    for start in range(0, length, TILE_INPUTS):
        inputs = start + tl.arange(0, TILE_INPUTS)
        total = tl.dot(tl.load(rows + inputs[None, :]), tl.load(columns + inputs[:, None]), total)
    return total
