"""The network of Stable Diffusion's autoencoder (Rombach et al. 2022), under diffusers' tensor names.

Importing diffusers takes longer than generating an image.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from layoutdiff.model.layers import UpsamplingConv

type NormFactory = Callable[[int], nn.Module]


class Chain(nn.Sequential):
    """Layers that run in the order of their keywords."""

    def __init__(self, **layers: nn.Module) -> None:
        super().__init__(OrderedDict(layers))


class ResnetBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, make_norm: NormFactory) -> None:
        super().__init__()
        self.norm1, self.conv1 = make_norm(inputs), nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm2, self.conv2 = make_norm(outputs), nn.Conv2d(outputs, outputs, 3, padding=1)
        self.conv_shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        h = self.conv1(F.silu(self.norm1(x), inplace=True))
        return self.conv2(F.silu(self.norm2(h), inplace=True)).add_(self.conv_shortcut(x))


class SelfAttention(nn.Module):
    def __init__(self, width: int, make_norm: NormFactory) -> None:
        super().__init__()
        self.group_norm = make_norm(width)
        self.to_q, self.to_k, self.to_v = (nn.Linear(width, width) for _ in range(3))
        self.to_out = nn.Sequential(nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.group_norm(x).flatten(2).mT[:, None]  # [B, one head, P, K]
        attended = F.scaled_dot_product_attention(self.to_q(tokens), self.to_k(tokens), self.to_v(tokens))
        return x + self.to_out(attended[:, 0]).mT.unflatten(2, x.shape[2:])


class MiddleBlock(nn.Module):
    def __init__(self, width: int, make_norm: NormFactory) -> None:
        super().__init__()
        self.resnets = nn.ModuleList(ResnetBlock(width, width, make_norm) for _ in range(2))
        self.attentions = nn.Sequential(SelfAttention(width, make_norm))

    def forward(self, x: Tensor) -> Tensor:
        return self.resnets[1](self.attentions(self.resnets[0](x)))


def _make_levels(
    widths: Sequence[int], block_count: int, make_norm: NormFactory, is_encoder: bool
) -> nn.Module:
    levels, inputs = nn.Sequential(), widths[0]
    for level, width in enumerate(widths, start=1):
        blocks = (ResnetBlock(width if i else inputs, width, make_norm) for i in range(block_count))
        levels.append(Chain(resnets=nn.Sequential(*blocks)))
        if level < len(widths) and is_encoder:
            downsampler = Chain(pad=nn.ZeroPad2d((0, 1, 0, 1)), conv=nn.Conv2d(width, width, 3, stride=2))
            levels[-1].downsamplers = nn.Sequential(downsampler)
        elif level < len(widths):
            levels[-1].upsamplers = nn.Sequential(Chain(conv=UpsamplingConv(width, width)))
        inputs = width
    return levels


class AutoencoderKL(nn.Module):
    """`encoder` and `quant_conv` give the posterior's mean and log variance; the other two decode."""

    def __init__(self, widths: Sequence[int], block_count: int, group_count: int) -> None:
        super().__init__()
        make_norm = partial(nn.GroupNorm, group_count, eps=1e-6)

        def make_head(width: int, outputs: int) -> dict[str, nn.Module]:
            conv = nn.Conv2d(width, outputs, 3, padding=1)
            return {"conv_norm_out": make_norm(width), "activation": nn.SiLU(inplace=True), "conv_out": conv}

        self.encoder = Chain(
            conv_in=nn.Conv2d(3, widths[0], 3, padding=1),
            down_blocks=_make_levels(widths, block_count, make_norm, is_encoder=True),
            mid_block=MiddleBlock(widths[-1], make_norm),
            **make_head(widths[-1], 8),
        )
        self.quant_conv, self.post_quant_conv = nn.Conv2d(8, 8, 1), nn.Conv2d(4, 4, 1)
        self.decoder = Chain(
            conv_in=nn.Conv2d(4, widths[-1], 3, padding=1),
            mid_block=MiddleBlock(widths[-1], make_norm),
            up_blocks=_make_levels(widths[::-1], block_count + 1, make_norm, is_encoder=False),
            **make_head(widths[0], 3),
        )


# What the class above assumes of a diffusers config. These are also its defaults.
ASSUMED_OPTIONS = {
    "act_fn": "silu",
    "in_channels": 3,
    "out_channels": 3,
    "latent_channels": 4,
    "mid_block_add_attention": True,
    "use_quant_conv": True,
    "use_post_quant_conv": True,
}


def create_autoencoder_kl(config: Mapping[str, Any]) -> nn.Module:
    """From a diffusers config. A variant of the architecture is left to diffusers."""
    widths = config.get("block_out_channels", ())
    block_types = [*config.get("down_block_types", ()), *config.get("up_block_types", ())]
    has_plain_blocks = block_types == ["DownEncoderBlock2D"] * len(widths) + ["UpDecoderBlock2D"] * len(
        widths
    )
    if widths and has_plain_blocks and all(config.get(key, v) == v for key, v in ASSUMED_OPTIONS.items()):
        return AutoencoderKL(widths, config.get("layers_per_block", 1), config.get("norm_num_groups", 32))
    import diffusers

    return diffusers.AutoencoderKL.from_config(config)
