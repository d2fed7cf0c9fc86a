"""Losses that make things recognizable, from small heads that learn on DINOv2's frozen features.

A distance from one real image rewards the average of all plausible ones, which for a small animal is a
dark oval. So crops around things must also be classified correctly, and images and crops must pass
discriminators (as in adversarial diffusion distillation, Sauer et al. 2023). None of this is saved.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from layoutdiff.layout.vocabulary import Vocabulary, is_stuff
from train.data.frequencies import SUBJECTS
from train.losses.features import FEATURE_WIDTH, PATCHES_PER_SIDE

LAYERS = (5, 11)  # of DINOv2: texture, and meaning
CROP_PATCHES_PER_SIDE, SUBJECT_PRIORITY = 8, 5
CLASS_TOKEN_WEIGHT, CONDITION_SCALE, LABEL_SMOOTHING = 0.15, 0.2, 0.05
OPTIMIZER_OPTIONS = {"betas": (0.5, 0.99), "weight_decay": 0.5}


class View(NamedTuple):
    """Whole images, or crops."""

    tokens: Sequence[Tensor]  # for each of LAYERS, [B, 1 + P, FEATURE_WIDTH]
    classes: Tensor  # [B, 1 + P] or [B, 1]
    weights: Tensor  # [B]


class TokenDiscriminator(nn.Module):
    """A logit for each token, conditioned on its class by projection (Miyato and Koyama 2018)."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        width = FEATURE_WIDTH
        self.body = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.direction = nn.Parameter(torch.randn(width) * width**-0.5)
        self.class_directions = nn.Parameter(torch.zeros(class_count, width))

    def forward(self, tokens: Tensor, classes: Tensor) -> Tensor:
        h = self.body(F.layer_norm(tokens.float(), [FEATURE_WIDTH]))
        return (h * (self.direction + CONDITION_SCALE * F.embedding(classes, self.class_directions))).sum(-1)


class Critic(nn.Module):
    crop_priorities: Tensor  # by class id

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        class_count = vocabulary.padding + 1
        self.discriminators = nn.ModuleList(TokenDiscriminator(class_count) for _ in 2 * LAYERS)
        self.classifier = nn.Linear(2 * FEATURE_WIDTH, class_count, bias=False)
        priorities = [
            0 if not name or is_stuff(name) else SUBJECT_PRIORITY if name in SUBJECTS else 1
            for name in (None, *vocabulary.names, None)  # the whole image, the classes, and padding
        ]
        self.register_buffer("crop_priorities", torch.tensor(priorities).float(), persistent=False)

    def forward(self, images: View, crops: View, is_real: bool) -> tuple[Tensor, Tensor]:
        """The losses of calling these `is_real`, and of classifying the crops."""
        inputs = [(tokens, view) for view in (images, crops) for tokens in view.tokens]
        losses = []
        for discriminator, (tokens, view) in zip(self.discriminators, inputs, strict=True):
            errors = F.softplus((-1 if is_real else 1) * discriminator(tokens, view.classes))  # [B, 1 + P]
            errors = errors[:, 1:].mean(dim=1) + CLASS_TOKEN_WEIGHT * errors[:, 0]
            losses.append((view.weights * errors).mean())

        tokens = F.layer_norm(crops.tokens[-1].float(), [FEATURE_WIDTH])
        center = tokens[:, 1:].unflatten(1, (CROP_PATCHES_PER_SIDE, -1))[:, 1:-1, 1:-1].mean(dim=(1, 2))
        logits = self.classifier(torch.cat([tokens[:, 0], center], dim=1)).float()
        errors = F.cross_entropy(
            logits, crops.classes[:, 0], reduction="none", label_smoothing=LABEL_SMOOTHING
        )
        return torch.stack(losses).mean(), (crops.weights * errors).mean()

    def compute_network_losses(self, generated: Sequence[View]) -> tuple[Tensor, Tensor]:
        """The adversarial and class losses. Their gradients reach the features, and not the critic."""
        constants = {name: parameter.detach() for name, parameter in self.named_parameters()}
        return functional_call(self, constants, (*generated, True))

    def compute_own_loss(self, generated: Sequence[View], real: Sequence[View]) -> Tensor:
        """Its gradient reaches only the critic. The classifier learns from real crops alone."""
        detached = (view._replace(tokens=[t.detach() for t in view.tokens]) for view in generated)
        return self(*detached, False)[0] + sum(self(*real, True))


def label_patches(classes: Tensor, boxes: Tensor) -> Tensor:
    """[B, N] and [B, N, 4] → [B, 1 + P]: the class of the smallest box around each patch's center, or 0."""
    centers = (torch.arange(PATCHES_PER_SIDE, device=boxes.device) + 0.5) / PATCHES_PER_SIDE
    across, down = ((centers > boxes[..., :2, None]) & (centers < boxes[..., 2:, None])).unbind(dim=2)
    areas = (boxes[..., 2:] - boxes[..., :2]).prod(dim=-1, keepdim=True)
    ranks, slots = ((down[..., :, None] & across[..., None, :]).flatten(2) * (2 - areas)).max(dim=1)
    return F.pad(classes.gather(1, slots) * (ranks > 0), (1, 0))
