"""The layout fusion module (LFM): self-attention that lets each object see the others."""

import torch.nn.functional as F
from torch import Tensor, nn

HEADS = 8


class FusionLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        # The releases group these rows by head, and only within a head by q, k and v.
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (HEADS, 3, -1))
        q, k, v = qkv.permute(3, 0, 2, 1, 4)  # each [B, heads, N, D / heads]
        x = x + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(self.mlp_norm(x))


class LayoutFusionModule(nn.Module):
    """L = C + B → L', both [B, N, D]. With no position embedding, object order is immaterial."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(FusionLayer(width) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, layout: Tensor) -> Tensor:
        return self.norm(self.layers(layout))
