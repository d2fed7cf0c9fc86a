"""The one network behind every model: the paper's, the ablations and the starter."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from layoutdiff.config import ModelConfig
from layoutdiff.model.attention import LayoutKeys, ObjectAwareCrossAttention
from layoutdiff.model.box_map import BoxMap
from layoutdiff.model.embedding import LayoutEmbedding, TimeEmbedding
from layoutdiff.model.fusion import LayoutFusionModule
from layoutdiff.model.layers import ResidualBlock, zero_initialize
from layoutdiff.model.norms import GroupNorm


class Condition(NamedTuple):
    """Everything that is constant during sampling, computed once per image."""

    summary: Tensor  # [B, 4W], added to the time embedding
    keys: list[LayoutKeys]  # one for each attention block, in order of use
    stem_offset: Tensor | None  # [B, K, H, W]: the box map and the inpainting context, added to the stem


class Stage(nn.Module):
    """A residual block, then OaCA and a second residual block where the UNet has them."""

    def __init__(
        self,
        residual: ResidualBlock,
        attention: ObjectAwareCrossAttention | None = None,
        after: ResidualBlock | None = None,
    ) -> None:
        super().__init__()
        self.residual, self.attention, self.after = residual, attention, after

    def forward(self, x: Tensor, embedding: Tensor, keys: LayoutKeys | None) -> Tensor:
        x = self.residual(x, embedding)
        if self.attention:
            x = self.attention(x, keys)
        return self.after(x, embedding) if self.after else x


class LayoutDiffusionUNet(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float = 0.0) -> None:
        super().__init__()
        a = config.architecture
        self.masked_class = config.vocabulary.padding if a.mask_padding else None
        self.checkpointing = False  # recompute each stage in the backward pass, to save memory

        def make_residual(
            inputs: int, outputs: int, resample: Literal["up", "down"] | None = None
        ) -> ResidualBlock:
            return ResidualBlock(inputs, outputs, 4 * a.width, dropout, resample)

        def make_attention(width: int, side: int) -> ObjectAwareCrossAttention:
            return ObjectAwareCrossAttention(width, side, a.head_width, a.layout_width, a.object_aware)

        self.embedding = LayoutEmbedding(len(config.vocabulary), len(config.colors), a.layout_width)
        self.fusion = LayoutFusionModule(a.layout_width, a.fusion_layers)
        self.summary = nn.Linear(a.layout_width, 4 * a.width)
        self.time = TimeEmbedding(a.width)
        self.guidance = nn.Parameter(torch.empty(4 * a.width)) if a.guidance_input else None
        if self.guidance is not None:
            nn.init.normal_(self.guidance, std=0.1)

        levels = [(a.width * m, a.side >> level) for level, m in enumerate(a.multipliers)]
        current, deepest = levels[0][0], levels[-1][1]
        self.stem = nn.Conv2d(a.channels, current, 3, padding=1)
        self.inpaint_stem = (
            nn.Conv2d(a.channels + 1, current, 3, padding=1, bias=False) if a.inpainting else None
        )
        self.box_map = BoxMap(a.layout_width, current, a.side) if a.box_map else None
        self.context_shape = (a.channels + 1, a.side, a.side)

        self.down, skips = nn.ModuleList(), [current]
        for width, side in levels:
            for _ in range(a.blocks):
                oaca = make_attention(width, side) if side in a.attention_sides else None
                self.down.append(Stage(make_residual(current, width), oaca))
                skips.append(current := width)
            if side > deepest:
                self.down.append(Stage(make_residual(width, width, "down")))
                skips.append(width)

        self.middle = Stage(
            make_residual(current, current), make_attention(current, deepest), make_residual(current, current)
        )

        self.up = nn.ModuleList()
        for width, side in reversed(levels):
            for block in range(a.blocks + 1):
                oaca = make_attention(width, side) if side in a.attention_sides else None
                up = make_residual(width, width, "up") if block == a.blocks and side < a.side else None
                self.up.append(Stage(make_residual(current + skips.pop(), width), oaca, up))
                current = width

        outputs = a.channels * (2 if a.learned_variance else 1)
        self.head = nn.Sequential(
            GroupNorm(current), nn.SiLU(), zero_initialize(nn.Conv2d(current, outputs, 3, padding=1))
        )

    def get_attention_blocks(self) -> Iterator[ObjectAwareCrossAttention]:
        return (stage.attention for stage in (*self.down, self.middle, *self.up) if stage.attention)

    def forward(
        self,
        x: Tensor,
        t: Tensor,
        classes: Tensor,
        boxes: Tensor,
        colors: Tensor | None = None,
        context: Tensor | None = None,
        guidance_scale: Tensor | None = None,
    ) -> Tensor:
        """x [B, C, H, W], t [B], classes [B, N], boxes [B, N, 4] → the prediction, in float32.

        With a learned variance it has 2C channels: the noise, then the variance weight. `colors` [B, N],
        the inpainting `context` [B, C + 1, H, W] and `guidance_scale` [B] are for networks with those
        inputs. None is no colors, no known cells and no guidance.
        """
        return self.predict(x, t, self.compute_condition(classes, boxes, colors, context, guidance_scale))

    def compute_condition(
        self,
        classes: Tensor,
        boxes: Tensor,
        colors: Tensor | None = None,
        context: Tensor | None = None,
        guidance_scale: Tensor | None = None,
    ) -> Condition:
        c, b = self.embedding(classes, boxes, colors)  # each [B, N, D]
        fused = self.fusion(c + b)
        slot_mask = None if self.masked_class is None else classes != self.masked_class
        keys = [
            block.compute_keys(fused, c, b, self.embedding.embed_cells(block.side), slot_mask)
            for block in self.get_attention_blocks()
        ]
        summary = self.summary(fused[:, 0])  # slot 0 represents the whole image
        if self.guidance is not None and guidance_scale is not None:
            summary = summary + ((guidance_scale[:, None] - 1) * self.guidance).to(summary.dtype)

        offset = self.box_map(fused[:, 1:], boxes[:, 1:]) if self.box_map else None
        if self.inpaint_stem:
            context = fused.new_zeros(len(fused), *self.context_shape) if context is None else context
            features = self.inpaint_stem(
                context.to(self.stem.weight.dtype, memory_format=torch.channels_last)
            )
            offset = features if offset is None else offset + features
        return Condition(summary, keys, offset)

    def predict(self, x: Tensor, t: Tensor, condition: Condition) -> Tensor:
        dtype = self.stem.weight.dtype
        embedding = self.time(t, dtype) + condition.summary
        keys = iter(condition.keys)

        def run_stage(stage: nn.Module, h: Tensor) -> Tensor:
            inputs = (h, embedding, next(keys) if stage.attention else None)
            if self.checkpointing:
                return checkpoint(stage, *inputs, use_reentrant=False)
            return stage(*inputs)

        h = self.stem(x.to(dtype, memory_format=torch.channels_last))
        skips = [h if condition.stem_offset is None else h + condition.stem_offset]
        for stage in self.down:
            skips.append(run_stage(stage, skips[-1]))
        h = run_stage(self.middle, skips[-1])
        for stage in self.up:
            h = run_stage(stage, self.concatenate(h, skips.pop()))
        return self.head(h).float()

    def concatenate(self, h: Tensor, skip: Tensor) -> Tensor:
        return torch.cat([h, skip], dim=1)
