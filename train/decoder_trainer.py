"""The last phase of a run: the model's own decoder, trained on real images from their latents."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import Adam, AdamW

from layoutdiff.autoencoder.small_decoder import SmallDecoder
from layoutdiff.checkpoints.weights import DECODER, select_tensors
from layoutdiff.config import DecoderArchitecture
from layoutdiff.config.model import AUTOENCODER_STRIDE
from layoutdiff.runtime.optimization import optimize_for_training
from train.config import TrainConfig
from train.initialization import Model
from train.losses.adversarial import Discriminator, balance_gradients
from train.losses.features import PATCH_SIZE, FeatureExtractor
from train.optimizers import Muon, set_learning_rate, split_decoder_parameters, update_ema

ARCHITECTURE = DecoderArchitecture(widths=(192, 128, 64), blocks=(3, 3, 3))
MAX_BATCH_SIZE, CROP_CELLS, MAX_SHIFT = 32, 20, 6
DISCRIMINATOR_RATE, EMA_DECAY = 4e-4, 0.995
PERCEPTUAL_WEIGHT, ADVERSARIAL_WEIGHT = 1.5, 0.8
# As fractions of the phase. The discriminator learns for a while before the decoder is trained against it.
DISCRIMINATOR_START, ADVERSARIAL_START, ADVERSARIAL_RAMP = 0.33, 0.4, 0.1


class DecoderTrainer:
    """Starts from the model's decoder, if it has one. `progress` is the finished fraction of the phase."""

    def __init__(self, config: TrainConfig, model: Model, device: torch.device, dtype: torch.dtype) -> None:
        dtype = dtype if dtype == torch.bfloat16 else torch.float32  # float16 would need a loss scale
        self.autocast = partial(torch.autocast, device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
        self.extractor = FeatureExtractor(device, dtype, config.compile)
        self.architecture = model.config.decoder or ARCHITECTURE
        self.decoder, self.discriminator = SmallDecoder(self.architecture), Discriminator()
        if model.config.decoder:
            self.decoder.load_state_dict(dict(select_tensors(model.frozen_tensors, DECODER)))
        for network in (self.decoder, self.discriminator):
            network.to(device).to(memory_format=torch.channels_last)
        optimize_for_training(self.decoder)
        self.ema_model = copy.deepcopy(self.decoder).requires_grad_(False)
        if config.compile:
            self.decoder.compile(dynamic=False)

        hidden_kernels, others = split_decoder_parameters(self.decoder)
        self.optimizers = [
            AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True),
            Muon(hidden_kernels, 0, 0.02, dtype),
        ]
        self.discriminator_optimizer = Adam(self.discriminator.parameters(), betas=(0.5, 0.95), fused=True)

    def compute_gradients(self, latents: Tensor, pixels: Tensor, progress: float) -> Tensor:
        """Leave the gradients in both networks. Returns [pixel loss, gradient norm]."""
        self.decoder.zero_grad()
        self.discriminator.zero_grad()
        z, real = crop_randomly(latents, pixels)
        adversarial_weight = ADVERSARIAL_WEIGHT * min((progress - ADVERSARIAL_START) / ADVERSARIAL_RAMP, 1)
        with self.autocast():
            output = self.decoder(z).float()
            decoded = output.detach().requires_grad_()
            pixel_loss = (decoded - real).abs().mean() + F.avg_pool2d(decoded - real, 4).abs().mean()
            losses = [(1.0, pixel_loss), (PERCEPTUAL_WEIGHT, self._compute_perceptual_loss(decoded, real))]
            if adversarial_weight > 0:
                losses.append((adversarial_weight, ((self.discriminator(decoded, z) - 1) ** 2).mean()))
        output.backward(1e-3 * balance_gradients(losses, decoded))

        if progress > DISCRIMINATOR_START:
            with self.autocast():
                scores = self.discriminator(output.detach(), z), self.discriminator(real, z)
            (scores[0] ** 2 + (scores[1] - 1) ** 2).mean().backward()
        parameters = [*self.decoder.parameters(), *self.discriminator.parameters()]
        gradient_norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        return torch.stack([pixel_loss.detach(), gradient_norm])

    def update_weights(self, learning_rate: float, step: int, progress: float) -> None:
        set_learning_rate(self.optimizers, learning_rate)
        set_learning_rate([self.discriminator_optimizer], DISCRIMINATOR_RATE * min((1.1 - progress) / 0.5, 1))
        for optimizer in (*self.optimizers, self.discriminator_optimizer):
            optimizer.step()
        update_ema(self.ema_model, self.decoder, EMA_DECAY, step)

    def _compute_perceptual_loss(self, decoded: Tensor, real: Tensor) -> Tensor:
        """On DINOv2's layers 2, 4 and 6. Without the shift, its patch grid would leave a pattern."""
        side = (real.shape[-1] - MAX_SHIFT) // PATCH_SIZE * PATCH_SIZE
        top, left = torch.randint(MAX_SHIFT + 1, (2,)).tolist()
        features, targets = (
            torch.stack(self.extractor.run_layers(x[..., top : top + side, left : left + side], 6)[1::2])
            for x in (decoded, real)
        )
        return 1 - F.cosine_similarity(features.float(), targets.float(), dim=-1)[..., 1:].mean()  # patches

    def state_dict(self) -> dict[str, Any]:
        return {name: component.state_dict() for name, component in self._get_components().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, component in self._get_components().items():
            component.load_state_dict(state[name])

    def _get_components(self) -> dict[str, Any]:
        networks = {"network": self.decoder, "average": self.ema_model, "discriminator": self.discriminator}
        return networks | {type(o).__name__: o for o in (*self.optimizers, self.discriminator_optimizer)}


def crop_randomly(latents: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The same window of both. It often touches the image's border, where the convolutions are padded."""
    size = min(CROP_CELLS, latents.shape[-1])
    limit = latents.shape[-1] - size
    top, left = torch.randint(-2, limit + 3, (2,)).clamp(0, limit).tolist()
    z, x = (
        tensor[..., scale * top : scale * (top + size), scale * left : scale * (left + size)]
        for tensor, scale in [(latents, 1), (pixels, AUTOENCODER_STRIDE)]
    )
    return z.contiguous(memory_format=torch.channels_last), x.contiguous()
