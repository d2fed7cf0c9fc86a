"""Guidance distillation (Meng et al. 2023): the network learns its own guided velocity at a given scale.

A guided step then takes one pass instead of two.
"""

import numpy as np
import torch
from torch import Tensor

from layoutdiff.diffusion.guidance import MAX_DISTILLED_SCALE
from layoutdiff.diffusion.noise_skip import Predictor

UNGUIDED_PROBABILITY = 0.2


def sample_guidance_scale(rng: np.random.Generator) -> float:
    return 1.0 if rng.random() < UNGUIDED_PROBABILITY else rng.uniform(1, MAX_DISTILLED_SCALE)


def sample_distillation_times(u: Tensor) -> Tensor:
    """Uniform [B] → times that favor high noise, where guidance changes the most."""
    return 0.05 + 0.95 * u**0.6


def remove_objects(classes: Tensor, boxes: Tensor, padding: int) -> tuple[Tensor, Tensor]:
    """The empty layout. Slot 0 stays, since it holds the aspect ratio."""
    is_first = torch.arange(classes.shape[1], device=classes.device) == 0
    return classes.masked_fill(~is_first, padding), boxes * is_first[:, None]


def create_guided_target(
    conditional: Predictor, unconditional: Predictor, scale: Tensor, known_mask: Tensor, velocity: Tensor
) -> Predictor:
    """The teacher's velocity at guidance `scale` [B]. Known cells, if any, keep the true `velocity`."""

    @torch.no_grad()
    def predict(x: Tensor, t: Tensor) -> Tensor:
        guided = torch.lerp(unconditional(x, t), conditional(x, t), scale.view(-1, 1, 1, 1))
        return torch.lerp(guided, velocity, known_mask) if known_mask.numel() else guided

    return predict
