"""The network's blocks in terms of the kernels.

Blocks exchange lists of maps with their moments, so that a concatenation copies nothing. PyTorch adds
a convolution's bias in a pass of its own, so here the next kernel adds it.
"""
# mypy: disable-error-code="override"

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from layoutdiff.model import LayoutDiffusionUNet
from layoutdiff.model.attention import LayoutKeys, ObjectAwareCrossAttention
from layoutdiff.model.layers import ResidualBlock
from layoutdiff.runtime.convolutions import fold_upsampling
from layoutdiff.runtime.kernels.attention import HEAD_WIDTHS, attend
from layoutdiff.runtime.kernels.norms import normalize
from layoutdiff.runtime.kernels.residuals import add_projection, add_residual, sum_moments
from layoutdiff.runtime.kernels.tiles import FeatureMap

type Features = list[FeatureMap]  # to be concatenated


def _get_features(x: Features | Tensor) -> Features:
    """Only the stem's output is a plain tensor."""
    return [sum_moments(x)] if isinstance(x, Tensor) else x


class KernelResidualBlock(ResidualBlock):
    def forward(self, x: Features | Tensor, embedding: Tensor) -> Features:
        x, bias1 = _get_features(x), self.conv1.bias
        h = normalize(self.norm1, x, activate=True, downsample=self.resample == "down")
        if self.resample == "up":
            h = F.conv_transpose2d(h, self._upsampling_kernel, stride=2, padding=1)
        else:
            h = F.conv2d(h, self.conv1.weight, padding=1)
        modulation = self.modulation(F.silu(embedding))
        h = normalize(
            self.norm2, [sum_moments(h, bias1)], input_bias=bias1, modulation=modulation, activate=True
        )
        h = F.conv2d(h, self.conv2.weight, padding=1)

        parts = [part.values for part in x]
        if isinstance(self.skip, nn.Conv2d):
            return [add_projection(h, self._output_bias, parts, self.skip.weight)]
        return [add_residual(h, self._output_bias, torch.cat(parts, dim=1) if len(parts) > 1 else parts[0])]

    @cached_property
    def _upsampling_kernel(self) -> Tensor:
        return fold_upsampling(self.conv1.weight)

    @cached_property
    def _output_bias(self) -> Tensor:
        assert self.conv2.bias is not None
        return self.conv2.bias.float() + getattr(self.skip, "bias", 0)


class KernelAttention(ObjectAwareCrossAttention):
    def forward(self, x: Features, layout: LayoutKeys) -> Features:
        ((values, _),) = x
        attended = attend(self.qkv(normalize(self.norm, x).flatten(2).mT), layout)  # [B, P, K]
        h = F.linear(attended, self.out.weight).unflatten(1, values.shape[2:]).movedim(-1, 1)
        return [add_residual(h, self.out.bias, values)]


class KernelStem(nn.Conv2d):
    """cuDNN is twice as fast with 32 input channels. The padding is ones, so that it also adds the bias."""

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(_pad_channels(x, 1), self._padded_kernel, padding=1)

    @cached_property
    def _padded_kernel(self) -> Tensor:
        assert self.bias is not None
        kernel = _pad_channels(self.weight, 0)
        kernel[:, -1, 1, 1] = self.bias
        return kernel


def _pad_channels(x: Tensor, value: float) -> Tensor:
    return F.pad(x.movedim(1, -1), (0, 32 - x.shape[1] % 32), value=value).movedim(-1, 1)


class KernelHead(nn.Sequential):
    def forward(self, x: Features) -> Tensor:
        norm, _, convolve = self
        assert isinstance(norm, nn.GroupNorm)
        return convolve(normalize(norm, x, activate=True))


class KernelUNet(LayoutDiffusionUNet):
    def concatenate(self, h: Features, skip: Features | Tensor) -> Features:
        return h + _get_features(skip)


def substitute_kernels(network: LayoutDiffusionUNet) -> None:
    """Modify `network` in place, if they support its attention. It is invalid once the parameters change."""
    blocks = list(network.get_attention_blocks())
    if all(block.object_aware and block.out.in_features // block.heads in HEAD_WIDTHS for block in blocks):
        network.__class__, network.stem.__class__, network.head.__class__ = KernelUNet, KernelStem, KernelHead
        for module in network.modules():
            if isinstance(module, ResidualBlock):
                module.__class__ = KernelResidualBlock
            elif isinstance(module, ObjectAwareCrossAttention):
                module.__class__ = KernelAttention
