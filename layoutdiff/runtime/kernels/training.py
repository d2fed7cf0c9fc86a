"""The norms and residual additions as differentiable kernels.

On a GPU, PyTorch's group norm converts a channels-last map to channels-first and back, and the bias,
modulation and SiLU are each another pass. Here the backward pass recomputes them from the norm's input.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor, nn

from layoutdiff.model.attention import ObjectAwareCrossAttention
from layoutdiff.model.layers import ResidualBlock
from layoutdiff.model.norms import GroupNorm, TokenNorm
from layoutdiff.runtime.convolutions import fold_upsampling
from layoutdiff.runtime.kernels import LAUNCH_OPTIONS, SUMMATION_OPTIONS, verify_kernels
from layoutdiff.runtime.kernels.norms import (
    apply_affine,
    compute_affine,
    compute_statistics,
    get_group_sizes,
    locate_group,
    sum_chunks,
)
from layoutdiff.runtime.kernels.residuals import add_residual, sum_moments
from layoutdiff.runtime.kernels.tiles import (
    CHUNK_CELLS,
    SUM_CELLS,
    TILE_CELLS,
    TILE_CHANNELS,
    get_grid,
    locate_tile,
    store_moments,
    sum_within_threads,
)

MAX_RELATIVE_ERROR = 0.05  # several times that of rounding to bfloat16
TRIAL_BLOCKS: list[Any] = [(192, 64, None), (64, 64, "up"), (64, 64, "down")]


@cache
def verify_training_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether a few blocks get the plain modules' output and gradients here."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return verify_kernels("Training", lambda: _measure_error(device, dtype), MAX_RELATIVE_ERROR)


def _measure_error(device: torch.device, dtype: torch.dtype) -> float:
    """The largest of any tensor, from plain float32 on the CPU. The sizes leave partial tiles."""
    blocks = nn.ModuleList(
        ResidualBlock(inputs, outputs, 8, 0, resample) for inputs, outputs, resample in TRIAL_BLOCKS
    )
    for parameter in blocks.parameters():  # some start at zero, which would hide the layers before them
        parameter.data += 0.05 * torch.randn_like(parameter)
    x, embedding = torch.randn(2, 192, 6, 6), torch.randn(2, 8)

    def run_blocks(blocks: nn.ModuleList, h: Tensor, embedding: Tensor) -> list[Tensor]:
        with torch.autocast(h.device.type, h.dtype, enabled=h.dtype != torch.float32):
            for block in blocks:
                h = block(h, embedding)
        return [h, *torch.autograd.grad(h.float().square().mean(dim=1).sum(), list(blocks.parameters()))]

    expected = run_blocks(blocks, x, embedding)
    substitute_training_kernels(blocks.to(device))
    actual = run_blocks(blocks, x.to(device, dtype), embedding.to(device))
    errors = [(a.float().cpu() - e).norm() / e.norm() for a, e in zip(actual, expected, strict=True)]
    return torch.stack(errors).max().item()


def substitute_training_kernels(network: nn.Module) -> None:
    """Modify `network` in place. Its parameters and state-dict keys stay the same."""
    for module in network.modules():
        if isinstance(module, ResidualBlock):
            module.__class__ = TrainingResidualBlock
        elif isinstance(module, GroupNorm):
            module.__class__ = TrainingGroupNorm
        elif isinstance(module, ObjectAwareCrossAttention):  # its other norms have only a few tokens
            module.norm.__class__ = TrainingTokenNorm


class TrainingGroupNorm(GroupNorm):
    def forward(  # type: ignore[override]
        self,
        x: Tensor,
        input_bias: Tensor | None = None,
        modulation: Tensor | None = None,
        activate: bool = False,
    ) -> Tensor:
        return _Normalize.apply(x, self.weight, self.bias, input_bias, modulation, self, activate)


class TrainingTokenNorm(TokenNorm):
    def forward(self, x: Tensor) -> Tensor:
        as_map = x.unsqueeze(1).permute(0, 3, 1, 2)  # [B, K, 1, N], channels-last
        y = _Normalize.apply(as_map, self.weight, self.bias, None, None, self, False)
        return y.permute(0, 2, 3, 1).squeeze(1)


class TrainingResidualBlock(ResidualBlock):
    """The convolutions run without their biases, which the next kernel adds."""

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        h = self.norm1(x, activate=True)
        if self.resample == "down":
            x, h = _pool(x, torch.mean), _pool(h, torch.mean)
        if self.resample == "up":
            h = F.conv_transpose2d(h, fold_upsampling(self.conv1.weight), stride=2, padding=1)
        else:
            h = F.conv2d(h, self.conv1.weight, padding=1)
        h = self.norm2(h, self.conv1.bias, self.modulation(F.silu(embedding)), activate=True)
        h, bias = F.conv2d(self.dropout(h), self.conv2.weight, padding=1), self.conv2.bias
        if isinstance(self.skip, nn.Conv2d):
            x, bias = F.conv2d(x, self.skip.weight), bias + self.skip.bias  # type: ignore[operator]
        return _AddResidual.apply(h.contiguous(memory_format=torch.channels_last), bias, x)


def _pool(x: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
    """Over 2×2 cells. `avg_pool2d` and its backward pass are several times slower on channels-last maps."""
    blocks = x.movedim(1, -1).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))  # [B, H/2, 2, W/2, 2, K]
    return reduce(blocks, dim=(2, 4)).movedim(-1, 1)


class _AddResidual(torch.autograd.Function):
    """h + bias + x, in place. x is upsampled if it has half of h's side."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, bias: Tensor, x: Tensor) -> Tensor:
        ctx.mark_dirty(h)
        ctx.is_upsampled = x.shape != h.shape
        add_residual(h, bias, x)
        return h

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        grad, moments = sum_moments(grad)
        d_x = _pool(grad, torch.sum) if ctx.is_upsampled else grad
        return grad, moments[:, :, 0].sum(dim=(0, 1)), d_x


class _Normalize(torch.autograd.Function):
    """`norms.normalize`. `weight` and `bias` are those of `norm`, as arguments so that they get gradients."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        input_bias: Tensor | None,
        modulation: Tensor | None,
        norm: nn.GroupNorm,
        activate: bool,
    ) -> Tensor:
        features = sum_moments(x, input_bias)
        affine = compute_affine(norm, [features], input_bias, modulation)
        ctx.save_for_backward(*features, affine, weight, bias, input_bias, modulation)
        ctx.norm, ctx.activate = norm, activate
        return apply_affine([features], affine, activate)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, moments, affine, weight, bias, input_bias, modulation = ctx.saved_tensors
        grad, (batch_size, channels, height, width) = (
            grad.contiguous(memory_format=torch.channels_last),
            x.shape,
        )
        sums, map_sizes = torch.empty_like(moments), (height * width, channels, ctx.activate)
        _sum_gradients[get_grid(x, CHUNK_CELLS)](x, grad, affine, sums, *map_sizes, **SUMMATION_OPTIONS)

        d_affine, d_parameters = torch.empty_like(affine), affine.new_empty(batch_size, 3, channels)
        d_modulation = None if modulation is None else torch.empty_like(modulation)
        parameters = (weight, bias, ctx.norm.eps, input_bias, modulation)
        sizes = (moments.shape[1], height * width, *get_group_sizes(ctx.norm))
        _differentiate_affine[ctx.norm.num_groups, batch_size](
            moments, sums, d_affine, d_parameters, d_modulation, *parameters, *sizes, **LAUNCH_OPTIONS
        )

        d_x = torch.empty_like(x)
        _compute_input_gradient[get_grid(x, TILE_CELLS)](
            x, grad, affine, d_affine, d_x, *map_sizes, **LAUNCH_OPTIONS
        )
        d_weight, d_bias, d_input_bias = d_parameters.sum(dim=0)
        return d_x, d_weight, d_bias, None if input_bias is None else d_input_bias, d_modulation, None, None


@triton.jit
def _load_affine(
    affine: tl.tensor, image: tl.tensor, k: tl.tensor, channels: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    pointers = affine + image * 2 * channels + k
    return tl.load(pointers, k < channels, 0.0), tl.load(pointers + channels, k < channels, 0.0)


@triton.jit
def _load_gradient(
    x: tl.tensor,
    grad: tl.tensor,
    indices: tl.tensor,
    mask: tl.tensor,
    gain: tl.tensor,
    offset: tl.tensor,
    activate: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """A tile of x, and the gradient of the activation's input z = gain·x + offset."""
    values = tl.load(x + indices, mask, 0.0).to(tl.float32)
    d_z = tl.load(grad + indices, mask, 0.0).to(tl.float32)
    if activate:
        z = gain * values + offset
        sigmoid = tl.sigmoid(z)
        d_z *= sigmoid * (1 + z * (1 - sigmoid))
    return values, d_z


@triton.jit(do_not_specialize=["cell_count"])
def _sum_gradients(
    x: tl.tensor,
    grad: tl.tensor,
    affine: tl.tensor,
    sums: tl.tensor,
    cell_count: tl.tensor,
    channels: tl.tensor,
    activate: tl.constexpr,
) -> None:
    """Σ dz and Σ dz·x over one chunk, where z = gain·x + offset is the activation's input."""
    image, first_cells, k = locate_tile(CHUNK_CELLS, TILE_CELLS)
    gain, offset = _load_affine(affine, image, k, channels)
    plain = tl.zeros((SUM_CELLS, TILE_CHANNELS), tl.float32)
    products = tl.zeros((SUM_CELLS, TILE_CHANNELS), tl.float32)
    for start in range(0, CHUNK_CELLS, TILE_CELLS):
        cells = first_cells + start
        indices, mask = (image * cell_count + cells) * channels + k, (cells < cell_count) & (k < channels)
        values, d_z = _load_gradient(x, grad, indices, mask, gain, offset, activate)
        plain += sum_within_threads(d_z)
        products += sum_within_threads(d_z * values)
    store_moments(sums, plain, products, k, channels)


@triton.jit(do_not_specialize=["chunk_count", "cell_count", "group_size"])
def _differentiate_affine(
    moments: tl.tensor,
    sums: tl.tensor,
    d_affine: tl.tensor,
    d_parameters: tl.tensor,
    d_modulation: tl.tensor,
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
    """For one group of one image: the parameters' gradients, and what reaches x through the moments.

    The latter is slope·x + intercept, which `d_affine` receives.
    """
    image, k, in_group = locate_group(group_size, padded_group_size)
    count = cell_count * group_size
    totals, squares = sum_chunks(moments, image, k, in_group, chunk_count, channels, padded_group_size)
    d_offset, products = sum_chunks(sums, image, k, in_group, chunk_count, channels, padded_group_size)
    mean, rstd = compute_statistics(totals, squares, count, eps)

    centre, scale = tl.zeros_like(totals) + mean, tl.zeros_like(totals) + 1  # per channel
    if input_bias is not None:
        centre -= tl.load(input_bias + k, in_group, 0.0).to(tl.float32)
    d_gain = rstd * (products - centre * d_offset)  # of the normalised x's factor
    weight, index = tl.load(norm_weight + k, in_group, 0.0).to(tl.float32), image * 2 * channels + k
    if modulation is not None:
        scale += tl.load(modulation + index, in_group, 0.0).to(tl.float32)
        bias = tl.load(norm_bias + k, in_group, 0.0).to(tl.float32)
        tl.store(d_modulation + index, d_gain * weight + d_offset * bias, in_group)
        tl.store(d_modulation + index + channels, d_offset, in_group)

    gain = weight * scale
    slope = -rstd * rstd * tl.sum(gain * d_gain) / count
    through_mean = -rstd * tl.sum(gain * d_offset) / count
    tl.store(d_affine + index, tl.zeros_like(totals) + slope, in_group)
    tl.store(d_affine + index + channels, through_mean - slope * centre, in_group)

    d_input_bias = rstd * gain * d_offset + slope * (totals - mean * cell_count) + through_mean * cell_count
    d_parameters += image * 3 * channels
    tl.store(d_parameters + k, d_gain * scale, in_group)
    tl.store(d_parameters + channels + k, d_offset * scale, in_group)
    tl.store(d_parameters + 2 * channels + k, d_input_bias, in_group)


@triton.jit(do_not_specialize=["cell_count"])
def _compute_input_gradient(
    x: tl.tensor,
    grad: tl.tensor,
    affine: tl.tensor,
    d_affine: tl.tensor,
    d_x: tl.tensor,
    cell_count: tl.tensor,
    channels: tl.tensor,
    activate: tl.constexpr,
) -> None:
    image, cells, k = locate_tile(TILE_CELLS, TILE_CELLS)
    gain, offset = _load_affine(affine, image, k, channels)
    slope, intercept = _load_affine(d_affine, image, k, channels)
    indices, mask = (image * cell_count + cells) * channels + k, (cells < cell_count) & (k < channels)
    values, d_z = _load_gradient(x, grad, indices, mask, gain, offset, activate)
    tl.store(d_x + indices, gain * d_z + slope * values + intercept, mask)
