"""DINOv2's patch features of the clean image, which two losses use. Neither adds to the saved model.

Denoising alone is slow to teach a network that a neck belongs between a head and a body.

- Alignment (REPA, Yu et al. 2025) projects the features from the middle of the network.
- The perceptual loss extracts them from the network's estimate of the clean image.
"""

import math
from functools import cache, cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from layoutdiff.autoencoder.small_decoder import load_small_decoder
from layoutdiff.config import Architecture
from layoutdiff.model import LayoutDiffusionUNet
from layoutdiff.perception.imagenet import normalize_imagenet
from layoutdiff.perception.pretrained import DINOV2, load_pretrained
from layoutdiff.runtime.optimization import optimize_for_training

PATCHES_PER_SIDE, PATCH_SIZE, FEATURE_WIDTH = 16, 14, 384
MEAN_FRACTION = 0.6  # of an image's mean feature, which is subtracted from each patch


class FeatureExtractor:
    """Frozen, but differentiable. The networks load on first use, which cached features may avoid.

    After the first call with a given size nothing is copied from the host, so CUDA graphs can capture it.
    """

    def __init__(self, device: torch.device, dtype: torch.dtype, is_compiled: bool = False) -> None:
        self.device, self.dtype, self.is_compiled = device, dtype, is_compiled
        self._get_position_embedding = cache(self._compute_position_embedding)

    def extract_from_pixels(self, x: Tensor) -> Tensor:
        """[B, 3, H, H] in [−1, 1] → [B, P, FEATURE_WIDTH]."""
        resize = _get_resize_matrix(x.shape[-1], self.device)
        return self.normalize_patches(self.run_layers(resize @ x.to(self.device) @ resize.T)[-1])

    def extract_from_latents(self, z: Tensor) -> Tensor:
        return self.extract_from_pixels(self.decode(z).float())

    def decode(self, z: Tensor) -> Tensor:
        """Through the small decoder."""
        return self._decoder(z.to(self.device, self.dtype, memory_format=torch.channels_last))

    def normalize_patches(self, tokens: Tensor) -> Tensor:
        """The last layer's [B, 1 + P, FEATURE_WIDTH] → [B, P, FEATURE_WIDTH]."""
        patches = self._dino.layernorm(tokens[:, 1:]).float()
        # The differences between patches are what helps (Singh et al. 2025).
        mean, std = patches.mean(dim=1, keepdim=True), patches.std(dim=1, keepdim=True)
        return (patches - MEAN_FRACTION * mean) / (std + 1e-6)

    def run_layers(self, x: Tensor, layer_count: int | None = None) -> list[Tensor]:
        """[B, 3, H, H] in [−1, 1], where PATCH_SIZE divides H → each layer's class and patch tokens."""
        embeddings, (offset, scale) = self._dino.embeddings, self._normalization
        patches = torch.addcmul(offset, x, scale).to(self.dtype)
        # The patch embedding as a matrix product, because cuDNN is slow with 14×14 kernels.
        patches = patches.unflatten(3, (-1, PATCH_SIZE)).unflatten(2, (-1, PATCH_SIZE))
        patches = patches.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        projection = embeddings.patch_embeddings.projection
        tokens = F.linear(patches, projection.weight.flatten(1), projection.bias)
        tokens = torch.cat([embeddings.cls_token.expand(len(x), -1, -1), tokens], dim=1)
        tokens, outputs = tokens + self._get_position_embedding(x.shape[-1]), []
        for layer in self._dino.encoder.layer[:layer_count]:
            tokens = layer(tokens)
            outputs.append(tokens)
        return outputs

    def _compute_position_embedding(self, side: int) -> Tensor:
        tokens = torch.empty(1, 1 + (side // PATCH_SIZE) ** 2, FEATURE_WIDTH)
        return self._dino.embeddings.interpolate_pos_encoding(tokens, side, side)

    @cached_property
    def _normalization(self) -> tuple[Tensor, Tensor]:
        """The offset and scale [3, 1, 1] that take pixels in [−1, 1] to DINOv2's input."""
        gray, white = (normalize_imagenet(torch.tensor(v, device=self.device)) for v in (0.5, 1.0))
        return gray, white - gray

    @cached_property
    def _dino(self) -> Any:
        dino = load_pretrained("Dinov2Model", DINOV2, self.device)[0]
        if self.device.type == "cpu":  # where the fused kernel is slower
            dino.set_attn_implementation("eager")
        for layer in dino.encoder.layer if self.is_compiled else ():  # they share one compiled graph
            layer.compile(dynamic=False)
        return dino.to(self.dtype).requires_grad_(False)

    @cached_property
    def _decoder(self) -> nn.Module:
        decoder = optimize_for_training(load_small_decoder(self.device, self.dtype))
        if self.is_compiled:
            decoder.compile(dynamic=False)
        return decoder


@cache
def _get_resize_matrix(side: int, device: torch.device) -> Tensor:
    """Antialiased bicubic resizing of one axis. As a matrix, it has a much faster backward pass."""
    size = (PATCHES_PER_SIDE * PATCH_SIZE, side)
    return F.interpolate(torch.eye(side)[None, None], size, mode="bicubic", antialias=True)[0, 0].to(device)


class AlignedNetwork(nn.Module):
    """The network, and a projector of the features that leave its deepest level."""

    def __init__(self, network: LayoutDiffusionUNet, a: Architecture, projector: str) -> None:
        super().__init__()
        self.network, width = network, a.width * a.multipliers[-1]
        self.projector: nn.Module
        if projector == "conv":  # it keeps more of the spatial structure (Singh et al. 2025)
            self.projector = nn.Conv2d(width, FEATURE_WIDTH, 3, padding=1).to(
                memory_format=torch.channels_last
            )
        else:
            self.projector = nn.Sequential(
                nn.Linear(width, FEATURE_WIDTH), nn.SiLU(), nn.Linear(FEATURE_WIDTH, FEATURE_WIDTH)
            )
        network.up[a.blocks].register_forward_hook(self._project_features)

    def forward(self, x: Tensor, t: Tensor, **conditioning: Tensor | None) -> Tensor:
        return self.network(x, t, **conditioning)

    def pop_features(self) -> Tensor:
        """[B, P, FEATURE_WIDTH] of the last forward pass. Keeping them would keep its autograd graph."""
        return vars(self).pop("_features")

    def _project_features(self, stage: nn.Module, inputs: Any, h: Tensor) -> None:
        h = h if h.shape[-1] == PATCHES_PER_SIDE else F.adaptive_avg_pool2d(h, PATCHES_PER_SIDE)
        is_convolution = isinstance(self.projector, nn.Conv2d)
        self._features = (
            self.projector(h).flatten(2).mT if is_convolution else self.projector(h.flatten(2).mT)
        )


def compute_patch_distances(features: Tensor, targets: Tensor) -> Tensor:
    """Each [B, P, FEATURE_WIDTH] → cosine distances [B, √P, √P]."""
    similarities = F.cosine_similarity(features.float(), targets.float(), dim=-1)
    return 1 - similarities.unflatten(1, (math.isqrt(features.shape[1]), -1))
