"""Faster equivalents of the network's convolutions. The `Packed` ones assume constant weights."""

from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from layoutdiff.model.layers import UpsamplingConv
from layoutdiff.runtime.private_api import (
    Convolution,
    can_pack,
    create_convolution,
    create_transposed_convolution,
)
from layoutdiff.runtime.winograd import (
    TILINGS,
    UPSAMPLING_TILING,
    DifferentiableWinograd,
    Tiling,
    WinogradConvolution,
)

# Below these, Winograd's extra additions cancel its saving.
MIN_WINOGRAD_PRODUCTS, MIN_ROW_WINOGRAD_PRODUCTS = 2**21, 2**28  # per tap
MIN_WINOGRAD_CHANNELS, MIN_WINOGRAD_TILES = 64, 16
MAX_WINOGRAD_CHANNELS_PER_TILE = 24  # a wider kernel, once transformed, costs much memory for little time


def fold_upsampling(kernel: Tensor) -> Tensor:
    """Upsampling and a 3×3 convolution in 4/9 of the multiplications.

    Each output pixel depends on only 2×2 distinct inputs, so the taps that read the same input can be
    summed beforehand. The result is the kernel of a 4×4 transposed convolution of stride 2.
    """
    taps = kernel.float()
    for dim in (2, 3):
        first, second, third = taps.unbind(dim)
        taps = torch.stack([third, second + third, first + second, first], dim)  # finally [out, in, 4, 4]
    return taps.transpose(0, 1).to(kernel.dtype, memory_format=torch.channels_last)


def select_tiling(kernel: Tensor, x: Tensor, tilings: Sequence[Tiling], batch_size: int = 1) -> Tiling | None:
    """The first of `tilings` that saves time on maps of x's size. In bfloat16 all are too inexact."""
    (outputs, inputs), cell_count = kernel.shape[:2], batch_size * x.shape[2] * x.shape[3]
    if x.dtype != torch.float32 or not can_pack(x) or kernel.shape[2:] != (3, 3):
        return None
    if min(inputs, outputs) < MIN_WINOGRAD_CHANNELS or outputs * inputs * cell_count < MIN_WINOGRAD_PRODUCTS:
        return None
    min_tile_count = max(MIN_WINOGRAD_TILES, outputs / MAX_WINOGRAD_CHANNELS_PER_TILE)
    return next((tiling for tiling in tilings if cell_count / tiling.stride**2 >= min_tile_count), None)


def _convolve_differentiably(conv: nn.Conv2d, x: Tensor, tilings: Sequence[Tiling]) -> Tensor | None:
    """None if Winograd's convolution does not apply."""
    if torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
        return None
    tiling = select_tiling(conv.weight, x, tilings, len(x))
    return DifferentiableWinograd.apply(x, conv.weight, conv.bias, tiling) if tiling else None


class TrainableConv(nn.Conv2d):
    """For a convolution on the CPU that preserves the map's size."""

    def forward(self, x: Tensor) -> Tensor:
        y = _convolve_differentiably(self, x, TILINGS)
        return super().forward(x) if y is None else y


class TrainableUpsamplingConv(UpsamplingConv):
    def forward(self, x: Tensor) -> Tensor:
        if (y := _convolve_differentiably(self, x, [UPSAMPLING_TILING])) is not None:
            return y
        return F.conv_transpose2d(x, fold_upsampling(self.weight), self.bias, stride=2, padding=1)


class WinogradSelector(nn.Conv2d):
    def select_winograd(self, x: Tensor, *tilings: Tiling) -> Convolution | None:
        """The tiling ignores the batch size, so that an image does not depend on its batch."""
        if (tiling := select_tiling(self.weight, x, tilings)) is None:
            return None
        if tiling not in self.winograd_convolutions:
            self.winograd_convolutions[tiling] = WinogradConvolution(self.weight, self.bias, tiling)
        return self.winograd_convolutions[tiling]

    @cached_property
    def winograd_convolutions(self) -> dict[Tiling, Convolution]:
        return {}


class PackedUpsamplingConv(UpsamplingConv, WinogradSelector):
    def forward(self, x: Tensor) -> Tensor:
        return (self.select_winograd(x, UPSAMPLING_TILING) or self._convolve)(x)

    @cached_property
    def _convolve(self) -> Convolution:
        return create_transposed_convolution(fold_upsampling(self.weight), self.bias)


class PackedConv(WinogradSelector):
    """For a convolution on the CPU that preserves the map's size."""

    def forward(self, x: Tensor) -> Tensor:
        outputs, inputs, *taps = self.weight.shape
        height, width = x.shape[2:]
        if taps != [3, 3]:
            return self._convolve(x)
        if convolve := self.select_winograd(x, *TILINGS):
            return convolve(x)
        if outputs * inputs * height * width >= MIN_ROW_WINOGRAD_PRODUCTS and height % 2 == 0:
            return self.convolve_winograd(x)
        return self._convolve(x)

    def convolve_winograd(self, x: Tensor) -> Tensor:
        """F(2, 3) along the rows: two rows from four 1×3 convolutions, not six. It suits bfloat16 too."""
        padded = F.pad(x, (0, 0, 1, 1))
        d0, d1, d2, d3 = (padded[:, :, row : row + x.shape[2] : 2] for row in range(4))
        g0, g1, g2, g3 = self._row_convolutions
        m1, m2 = g1(d1 + d2), g2(d2 - d1)
        shape = (len(x), m1.shape[1], *x.shape[2:])
        y = torch.empty(shape, dtype=x.dtype, memory_format=torch.channels_last)
        torch.add(g0(d0 - d2).add_(m1), m2, out=y[:, :, 0::2])
        torch.sub(m1.sub_(m2), g3(d1 - d3), out=y[:, :, 1::2])
        return y

    @cached_property
    def _convolve(self) -> Convolution:
        return create_convolution(self.weight, self.bias, [int(side) for side in self.padding])

    @cached_property
    def _row_convolutions(self) -> list[Convolution]:
        top, middle, bottom = self.weight.float().split(1, dim=2)
        kernels = top, (top + middle + bottom) / 2, (top - middle + bottom) / 2, bottom
        biases = None, self.bias, None, None  # the second product is added to both rows
        pairs = zip(kernels, biases, strict=True)
        return [create_convolution(kernel.to(self.weight.dtype), bias, [0, 1]) for kernel, bias in pairs]
