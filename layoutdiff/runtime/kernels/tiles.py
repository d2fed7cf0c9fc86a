"""How the kernels divide a feature map among their programs."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE_CELLS, TILE_CHANNELS = tl.constexpr(32), tl.constexpr(128)
CHUNK_CELLS = tl.constexpr(128)  # the cells whose moments one program sums
SUM_CELLS = tl.constexpr(4)  # the cells that two warps load with one instruction


class FeatureMap(NamedTuple):
    """The kernel that writes a map also sums it, which saves the next norm one pass."""

    values: Tensor  # [B, K, H, W], channels-last
    moments: Tensor  # [B, chunks, 2, K]: the sums and the sums of squares


def allocate_moments(values: Tensor) -> FeatureMap:
    batch_size, channels = values.shape[:2]
    moments = values.new_empty(
        (batch_size, get_grid(values, CHUNK_CELLS)[1], 2, channels), dtype=torch.float32
    )
    return FeatureMap(values.contiguous(memory_format=torch.channels_last), moments)


def get_grid(x: Tensor, cells_per_program: tl.constexpr) -> tuple[int, int, int]:
    batch_size, channels, height, width = x.shape
    cell_tiles = triton.cdiv(height * width, cells_per_program.value)
    return triton.cdiv(channels, TILE_CHANNELS.value), cell_tiles, batch_size


@triton.jit
def locate_tile(cells_per_program: tl.constexpr, size: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's image, first `size` cells [size, 1] and channels [1, K]. A batch can exceed 32 bits."""
    cells = tl.program_id(1) * cells_per_program + tl.arange(0, size)
    k = tl.program_id(0) * TILE_CHANNELS + tl.arange(0, TILE_CHANNELS)
    return tl.program_id(2).to(tl.int64), cells[:, None], k[None, :]


@triton.jit
def get_input_cells(cells: tl.tensor, width: tl.tensor, tap: tl.constexpr, stride: tl.constexpr) -> tl.tensor:
    """For cells of a pooled map of that `width`, the cells of the input at one tap of their windows."""
    if stride > 1:
        row, column = cells // width * stride + tap // stride, cells % width * stride + tap % stride
        cells = row * width * stride + column
    return cells


@triton.jit
def sum_within_threads(tile: tl.tensor) -> tl.tensor:
    """[TILE_CELLS, K] → [SUM_CELLS, K]. Running sums of whole tiles would take most of the registers."""
    return tl.sum(tl.reshape(tile, (TILE_CELLS // SUM_CELLS, SUM_CELLS, TILE_CHANNELS)), 0)


@triton.jit
def store_moments(
    moments: tl.tensor, sums: tl.tensor, squares: tl.tensor, k: tl.tensor, channels: tl.tensor
) -> None:
    moments += (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * 2 * channels + k
    tl.store(moments, tl.sum(sums, 0, keep_dims=True), k < channels)
    tl.store(moments + channels, tl.sum(squares, 0, keep_dims=True), k < channels)
