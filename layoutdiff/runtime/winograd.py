"""Winograd's F(m×m, 3×3) convolution (Lavin and Gray 2016), for float32 on a CPU.

A tile of m×m outputs is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, for a kernel g and the tile's n×n inputs d, with
n = m + 2. That takes n² multiplications instead of 9m²: a quarter for m = 4. Aᵀ and Bᵀ are sparse, so
each product with them is a weighted sum of a few cells' channel vectors. The sums' indices also do the
padding, the tiling and every transposition. The backward pass applies the transposed matrices.
"""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from layoutdiff.runtime.sparse import PADDING_INDEX, SparseMatrix


class Tiling(NamedTuple):
    m: int
    points: tuple[float, ...]  # of the interpolation, beside infinity; these keep the error near 1e-6
    upsampling: int = 1  # of the input, by repetition

    @property
    def stride(self) -> int:
        """Between the tiles' windows of the input."""
        return self.m // self.upsampling


TILINGS = (Tiling(4, (0, 5 / 8, -5 / 8, 3 / 2, -3 / 2)), Tiling(2, (0, 1, -1)))
UPSAMPLING_TILING = Tiling(4, (0, 1, -1, 2, -2), 2)  # repeated inputs cancel at −1, so n = 5
STRIP_TILES = 256  # transformed at once, so that the intermediate results stay in the cache


class Strip(NamedTuple):
    """Some rows of tiles. Cells are numbered through the whole batch."""

    input_cells: slice
    output_cells: slice
    transform_columns: SparseMatrix  # Bᵀ d
    transform_rows: SparseMatrix  # (Bᵀ d) B
    invert_rows: SparseMatrix  # (...) A
    invert_columns: SparseMatrix  # Aᵀ (...) A

    def transform_input(self, cells: Tensor) -> Tensor:
        """[cells, K] → [n² × tiles, K]."""
        return self.transform_rows @ (self.transform_columns @ cells[self.input_cells])


class WinogradConvolution:
    """For constant weights, with a padding of 1."""

    @torch.autocast("cpu", enabled=False)
    def __init__(self, kernel: Tensor, bias: Tensor | None, tiling: Tiling) -> None:
        self.tiling, (self.outputs, inputs) = tiling, kernel.shape[:2]
        self.bias = kernel.new_zeros(self.outputs) if bias is None else bias
        # Not packed for oneDNN, whose layout depends on the number of tiles and is slow to convert.
        taps = kernel.permute(2, 3, 1, 0).reshape(9, -1)
        self.kernels = (_get_kernel_transform(tiling) @ taps).view(-1, inputs, self.outputs)  # n² matrices

    @torch.autocast("cpu", enabled=False)
    def __call__(self, x: Tensor) -> Tensor:
        (batch_size, channels, height, width), tiling, cells = x.shape, self.tiling, _flatten_cells(x)
        y = x.new_empty(len(cells) * tiling.upsampling**2, self.outputs)
        for strip in _plan_strips(tiling, batch_size, height, width):
            tiles = strip.transform_input(cells).view(len(self.kernels), -1, channels)
            products = (tiles @ self.kernels).flatten(0, 1)
            torch.add(
                strip.invert_columns @ (strip.invert_rows @ products), self.bias, out=y[strip.output_cells]
            )
        return y.view(batch_size, height * tiling.upsampling, -1, self.outputs).movedim(-1, 1)


class DifferentiableWinograd(torch.autograd.Function):
    """Transformed inputs and kernels are 2.25 and 4 times as large, so the backward pass recomputes them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, bias: Tensor | None, tiling: Tiling) -> Tensor:
        ctx.save_for_backward(x, kernel)
        ctx.tiling = tiling
        return WinogradConvolution(kernel, bias, tiling)(x).detach()  # a view could not be modified in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None]:
        (x, kernel), (_, needs_kernel, needs_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
        (batch_size, channels, height, width), outputs = x.shape, len(kernel)
        cells, d_y = _flatten_cells(x), _flatten_cells(grad)
        kernels = WinogradConvolution(kernel, None, ctx.tiling).kernels
        d_cells, d_kernels = torch.zeros_like(cells), torch.zeros_like(kernels)
        for strip in _plan_strips(ctx.tiling, batch_size, height, width):
            d_products = strip.invert_rows.T @ (strip.invert_columns.T @ d_y[strip.output_cells])
            d_products = d_products.view(len(kernels), -1, outputs)
            d_tiles = (d_products @ kernels.mT).flatten(0, 1)
            d_cells[strip.input_cells] += strip.transform_columns.T @ (strip.transform_rows.T @ d_tiles)
            if needs_kernel:
                d_kernels.baddbmm_(
                    strip.transform_input(cells).view(len(kernels), -1, channels).mT, d_products
                )
        d_taps = _get_kernel_transform(ctx.tiling).T @ d_kernels.flatten(1)
        return (
            d_cells.view(batch_size, height, width, channels).movedim(-1, 1),
            d_taps.view(3, 3, channels, outputs).permute(3, 2, 0, 1) if needs_kernel else None,
            d_y.sum(dim=0) if needs_bias else None,
            None,
        )


def _flatten_cells(x: Tensor) -> Tensor:
    return x.movedim(1, -1).reshape(-1, x.shape[1]).contiguous()


def _get_kernel_transform(tiling: Tiling) -> Tensor:
    """g → G g Gᵀ, as one matrix [n², 9]."""
    g = _get_transforms(tiling)[1]
    return torch.kron(g, g)


@cache
def _get_transforms(tiling: Tiling) -> tuple[Tensor, Tensor, Tensor]:
    """Aᵀ [m, n], G [n, 3] and Bᵀ [n, stride + 2], by Toom and Cook's evaluation and interpolation."""

    def evaluate_powers(count: int) -> Tensor:
        powers = [[point**exponent for exponent in range(count)] for point in tiling.points]
        return torch.tensor([*powers, [0] * (count - 1) + [1]], dtype=torch.float64, device="cpu")

    sources = [(index - 1) // tiling.upsampling + 1 for index in range(tiling.m + 2)]  # of a tile's inputs
    b = evaluate_powers(tiling.m + 2).inverse().T @ F.one_hot(torch.tensor(sources, device="cpu")).double()
    b = b.round(decimals=12)  # so that its zeros are exact
    is_used = b.any(dim=1)
    return (
        evaluate_powers(tiling.m)[is_used].T.float(),
        evaluate_powers(3)[is_used].float(),
        b[is_used].float(),
    )


@lru_cache(32)
def _plan_strips(tiling: Tiling, batch_size: int, height: int, width: int) -> list[Strip]:
    a, _, b = _get_transforms(tiling)
    (m, n), tile_count = a.shape, math.ceil(width / tiling.stride)
    windows = _list_windows(_enumerate_cells(batch_size, height, width).mT, tiling.stride).transpose(1, 2)
    in_output = (_enumerate_cells(windows.shape[1], m) < height * tiling.upsampling).repeat(batch_size, 1)
    row_count, strips, output_start = max(STRIP_TILES // tile_count, 1), [], 0
    for cells, is_kept in zip(
        windows.flatten(0, 1).split(row_count), in_output.split(row_count), strict=True
    ):
        first, last = (int(index) for index in cells[cells != PADDING_INDEX].aminmax())
        columns = (cells - first).clamp(min=PADDING_INDEX)[:, None]
        transform_columns = SparseMatrix.from_terms(columns, b[:, None], last + 1 - first)  # → [rows, n, W]
        transform_rows, invert_rows = _plan_tiles(tiling, len(cells), width)
        terms = _enumerate_cells(len(cells), 1, tile_count, n, m).mT.flatten(2, 3)
        terms, weights = torch.broadcast_tensors(terms[:, :, : width * tiling.upsampling], a[:, None])
        invert_columns = SparseMatrix.from_terms(terms[is_kept], weights[is_kept], len(invert_rows))
        output_cells = slice(output_start, output_start := output_start + len(invert_columns))
        matrices = transform_columns, transform_rows, invert_rows, invert_columns
        strips.append(Strip(slice(first, last + 1), output_cells, *matrices))
    return strips


@lru_cache(32)
def _plan_tiles(tiling: Tiling, row_count: int, width: int) -> tuple[SparseMatrix, SparseMatrix]:
    """The products with B → [n, n, rows, tiles], and with A → [rows, tiles, n, m]."""
    a, _, b = _get_transforms(tiling)
    cells = _enumerate_cells(row_count, len(b), width)
    windows = _list_windows(cells, tiling.stride).transpose(0, 1)
    products = _enumerate_cells(len(b), *windows.shape[:3]).permute(2, 3, 0, 1)[:, :, :, None]
    return (
        SparseMatrix.from_terms(windows[:, None], b[:, None, None], cells.numel()),
        SparseMatrix.from_terms(products, a, products.numel()),
    )


def _list_windows(cells: Tensor, stride: int) -> Tensor:
    """[..., L] → [..., tiles, stride + 2]. The last tile may extend beyond the map."""
    padded = F.pad(cells, (1, 1 + -cells.shape[-1] % stride), value=PADDING_INDEX)
    return padded.unfold(-1, stride + 2, stride)


def _enumerate_cells(*shape: int) -> Tensor:
    return torch.arange(torch.Size(shape).numel(), dtype=torch.int32, device="cpu").view(shape)
