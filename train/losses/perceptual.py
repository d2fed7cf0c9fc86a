"""Losses on DINOv2's features of the network's estimate of the clean image."""

import torch
from torch import Tensor

from train.losses.critic import CROP_PATCHES_PER_SIDE, LAYERS, Critic, View, label_patches
from train.losses.crops import resize_crops, sample_crops
from train.losses.features import PATCH_SIZE, PATCHES_PER_SIDE, FeatureExtractor, compute_patch_distances
from train.losses.weighting import compute_weighted_mean

# Below these times the structure is already decided. Above them the estimate is a blurred average.
MIN_TIME, MAX_TIME, RAMP = 0.35, 0.93, 0.12
CROPS_PER_IMAGE, MAX_IMAGE_TRIM = 5 / 3, 0.04
# Relative to the perceptual loss. Each then has a gradient of a similar norm at the estimate.
CROP_WEIGHT, CLASS_WEIGHT, ADVERSARIAL_WEIGHT = 0.4, 0.04, 0.08


def select_examples(t: Tensor) -> tuple[Tensor, Tensor]:
    """Indices and weights of half of the batch, as these losses cost more than the network."""
    is_outside = (t < MIN_TIME) | (t >= MAX_TIME)
    indices = is_outside.float().argsort(stable=True)[: (len(t) + 1) // 2]
    return indices, ((MAX_TIME - t[indices]) / RAMP).clamp(0, 1)


def compute_perceptual_loss(
    extractor: FeatureExtractor, estimate: Tensor, clean: Tensor, t: Tensor, cell_weights: Tensor | None
) -> Tensor:
    indices, weights = select_examples(t)
    with torch.no_grad():  # decoded like the estimate, or the network would compensate for the decoder
        targets = extractor.extract_from_latents(clean[indices])
    features = extractor.extract_from_latents(estimate.index_select(0, indices))
    distances = compute_patch_distances(features, targets)
    cell_weights = None if cell_weights is None else cell_weights[indices]
    return (weights * compute_weighted_mean(distances, cell_weights)).mean()


def compute_critic_losses(
    extractor: FeatureExtractor,
    critic: Critic,
    estimate: Tensor,
    clean: Tensor,
    t: Tensor,
    cell_weights: Tensor | None,
    classes: Tensor,
    boxes: Tensor,
) -> tuple[Tensor, Tensor]:
    """The perceptual loss on images and crops plus the critic's losses of the network; the critic's own."""
    indices, weights = select_examples(t)
    classes, boxes = classes[indices, 1:], boxes[indices, 1:]  # slot 0 is the whole image
    priorities = critic.crop_priorities[classes] * (0.1 + weights[:, None])
    crops = sample_crops(classes, boxes, priorities, round(CROPS_PER_IMAGE * len(indices)))
    trim = MAX_IMAGE_TRIM * torch.rand_like(boxes[:, 0])  # or the network could exploit the patch grid
    frames, patch_classes = torch.cat([trim[:, :2], 1 - trim[:, 2:]], dim=1), label_patches(classes, boxes)

    def extract_views(z: Tensor) -> list[View]:
        pixels = extractor.decode(z.index_select(0, indices))
        images = resize_crops(pixels, frames, PATCHES_PER_SIDE * PATCH_SIZE)
        things = resize_crops(
            pixels.index_select(0, crops.rows), crops.boxes, CROP_PATCHES_PER_SIDE * PATCH_SIZE
        )
        image_layers, crop_layers = extractor.run_layers(images), extractor.run_layers(things)
        return [
            View([image_layers[i] for i in LAYERS], patch_classes, weights),
            View(
                [crop_layers[i] for i in LAYERS], crops.classes[:, None], weights[crops.rows] * crops.is_valid
            ),
        ]

    with torch.no_grad():
        real = extract_views(clean)
    generated = extract_views(estimate)
    image_distances, crop_distances = (
        compute_patch_distances(*(extractor.normalize_patches(view.tokens[-1]) for view in pair))
        for pair in zip(generated, real, strict=True)
    )
    cell_weights = None if cell_weights is None else cell_weights[indices]
    adversarial_loss, class_loss = critic.compute_network_losses(generated)
    loss = (weights * compute_weighted_mean(image_distances, cell_weights)).mean()
    loss = loss + CROP_WEIGHT * (generated[1].weights * compute_weighted_mean(crop_distances)).mean()
    loss = loss + CLASS_WEIGHT * class_loss + ADVERSARIAL_WEIGHT * adversarial_loss
    return loss, critic.compute_own_loss(generated, real)
