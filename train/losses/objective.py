"""The network's loss in each phase of a run."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from layoutdiff.config import ModelConfig
from layoutdiff.diffusion.noise_skip import Predictor, add_noise_skip
from layoutdiff.model import make_inpainting_context
from train.config import TrainConfig
from train.config.schema import Phase
from train.data.examples import ABSENT, Batch
from train.losses.critic import Critic
from train.losses.denoising import DenoisingResult, compute_noise_loss, compute_velocity_loss, sample_times
from train.losses.distillation import create_guided_target, remove_objects, sample_distillation_times
from train.losses.features import AlignedNetwork, FeatureExtractor, compute_patch_distances
from train.losses.perceptual import compute_critic_losses, compute_perceptual_loss
from train.losses.weighting import compute_cell_weights, compute_inpainting_weights, compute_weighted_mean

type Network = Callable[..., Tensor]

ALIGNMENT_FACTORS = {"denoising": 1, "perceptual": 0.5, "distillation": 0.02}  # it matters most early on


class Objective:
    """Its batches are encoded: `x` is the clean input."""

    def __init__(
        self,
        config: TrainConfig,
        model_config: ModelConfig,
        extractor: FeatureExtractor,
        aligned_network: AlignedNetwork | None = None,
        teacher: Network | None = None,
        critic: Critic | None = None,
    ) -> None:
        self.config, self.model_config, self.extractor = config, model_config, extractor
        self.aligned_network, self.teacher, self.critic = aligned_network, teacher, critic

    def compute_training_loss(self, network: Network, batch: Batch, phase: Phase) -> Tensor:
        """The mean over the batch."""
        config, weights = self.config, self._compute_weights(batch)
        if phase == "distillation":
            t = sample_distillation_times(batch.u)
            errors, estimate = self._denoise(network, batch, t, self._create_teacher_target(batch))
        else:
            t = sample_times(batch.u, config.uniform_times)
            errors, estimate = self._denoise(network, batch, t)

        loss = compute_weighted_mean(errors, weights).mean()
        if self.aligned_network:
            distances = compute_patch_distances(self.aligned_network.pop_features(), batch.features)
            weight = config.alignment * ALIGNMENT_FACTORS[phase]
            loss = loss + weight * compute_weighted_mean(distances, weights).mean()
        if phase != "perceptual" or estimate is None:
            return loss
        inputs = estimate, batch.x, t, weights
        if not self.critic:
            return loss + config.perceptual * compute_perceptual_loss(self.extractor, *inputs)
        perceptual_loss, critic_loss = compute_critic_losses(
            self.extractor, self.critic, *inputs, batch.classes, batch.boxes
        )
        # The critic's loss adds its gradient, but not its value, which says nothing about the network.
        return loss + config.perceptual * perceptual_loss + (critic_loss - critic_loss.detach())

    def compute_validation_losses(self, network: Network, batch: Batch) -> Tensor:
        """[B]: the unweighted denoising loss, which is comparable between runs."""
        return compute_weighted_mean(self._denoise(network, batch, sample_times(batch.u)).errors)

    def _denoise(
        self, network: Network, batch: Batch, t: Tensor, target: Predictor | None = None
    ) -> DenoisingResult:
        """`t` and `target` are for a flow. A noise predictor's timesteps are uniform."""
        predict = self._bind_conditioning(network, batch)
        if self.model_config.prediction == "noise":
            return compute_noise_loss(predict, batch.x, batch.noise, batch.u)
        return compute_velocity_loss(predict, batch.x, batch.noise, t, target)

    def _bind_conditioning(self, network: Network, batch: Batch) -> Predictor:
        inputs = {name: getattr(batch, name) for name in ("classes", "boxes", "colors", "guidance_scale")}
        conditioning = {name: tensor for name, tensor in inputs.items() if tensor.numel()}
        if batch.known_mask.numel():
            conditioning["context"] = make_inpainting_context(batch.x, batch.known_mask)
        predict = partial(network, **conditioning)
        return add_noise_skip(predict) if self.model_config.architecture.noise_skip else predict

    def _create_teacher_target(self, batch: Batch) -> Predictor:
        assert self.teacher
        unguided = batch._replace(guidance_scale=ABSENT)
        classes, boxes = remove_objects(batch.classes, batch.boxes, self.model_config.vocabulary.padding)
        empty = unguided._replace(classes=classes, boxes=boxes, colors=torch.zeros_like(batch.colors))
        conditional, unconditional = (self._bind_conditioning(self.teacher, b) for b in (unguided, empty))
        velocity = batch.noise - batch.x
        return create_guided_target(
            conditional, unconditional, batch.guidance_scale, batch.known_mask, velocity
        )

    def _compute_weights(self, batch: Batch) -> Tensor | None:
        power, object_boxes = self.config.box_weighting, batch.boxes[:, 1:]  # slot 0 is the whole image
        weights = compute_cell_weights(object_boxes, power) if power else None
        if batch.known_mask.numel():
            weights = compute_inpainting_weights(batch.known_mask) * (1 if weights is None else weights)
        return weights
