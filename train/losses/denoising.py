"""The denoising losses, one value per cell."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from layoutdiff.diffusion.noise_skip import Predictor
from layoutdiff.diffusion.schedule import BETAS, TIMESTEPS

_abar = np.cumprod(1 - BETAS)  # ᾱ
_abar_previous = np.append(1.0, _abar[:-1])
_posterior = BETAS * (1 - _abar_previous) / (1 - _abar)  # β̃, which is 0 at t = 0
_posterior[0] = _posterior[1]
COEFFICIENTS = torch.tensor(
    np.stack(
        [
            np.sqrt(_abar),
            np.sqrt(1 - _abar),
            np.log(BETAS),
            np.log(_posterior),
            BETAS / np.sqrt((1 - _abar) * (1 - BETAS)),  # −∂(posterior mean)/∂ε
        ]
    ),
    dtype=torch.float32,
)
_get_coefficients = cache(COEFFICIENTS.to)  # per device: a CUDA graph cannot copy from the host


class DenoisingResult(NamedTuple):
    errors: Tensor  # [B, H, W]
    estimate: Tensor | None = None  # of the clean input, if it is well conditioned at every noise level


def compute_noise_loss(predict: Predictor, clean: Tensor, noise: Tensor, u: Tensor) -> DenoisingResult:
    """The paper's hybrid loss: squared error of ε, plus the variational bound for the variance alone.

    `u` [B] is uniform in [0, 1), and selects the timestep.
    """
    t = (u * TIMESTEPS).long().clamp(max=TIMESTEPS - 1)
    alpha, sigma, log_beta, log_posterior, slope = _get_coefficients(t.device)[:, t, None, None, None]
    epsilon, *v = predict(alpha * clean + sigma * noise, t).split(clean.shape[1], dim=1)
    loss = (epsilon - noise) ** 2
    if v:
        log_variance = torch.lerp(log_posterior, log_beta, (v[0] + 1) / 2)
        error = slope * (epsilon.detach() - noise)  # the true posterior's mean minus the model's
        gap = log_variance - log_posterior
        kl = (gap - 1 + torch.exp(-gap) + error**2 * torch.exp(-log_variance)) / 2
        nats = torch.where(t.view(-1, 1, 1, 1) == 0, -_compute_log_likelihood(clean, error, log_variance), kl)
        loss = loss + nats / math.log(2)
    return DenoisingResult(loss.mean(dim=1))


def _compute_log_likelihood(clean: Tensor, error: Tensor, log_variance: Tensor) -> Tensor:
    """Log-probability of the 8-bit level of `clean`, under a Gaussian whose mean is off by `error`."""

    def cdf(x: Tensor) -> Tensor:
        z = x * torch.exp(-log_variance / 2)
        return (1 + torch.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z**3))) / 2

    above = torch.where(clean > 0.999, 1.0, cdf(error + 1 / 255))  # the outer levels are open-ended
    below = torch.where(clean < -0.999, 0.0, cdf(error - 1 / 255))
    return (above - below).clamp(min=1e-12).log()


def sample_times(u: Tensor, uniform_fraction: float = 0) -> Tensor:
    """Uniform [B] → a flow's times: logit-normal and biased to high noise, where the layout is decided.

    A `uniform_fraction` of them is uniform instead, which covers both ends of the range.
    """
    quantiles = (u - uniform_fraction) / (1 - uniform_fraction)
    logit_normal = torch.sigmoid(0.4 + math.sqrt(2) * torch.erfinv(2 * quantiles - 1))
    return torch.where(u < uniform_fraction, u / uniform_fraction, logit_normal).to(u.dtype)


def compute_velocity_loss(
    predict: Predictor, clean: Tensor, noise: Tensor, t: Tensor, target: Predictor | None = None
) -> DenoisingResult:
    """Rectified flow at the times `t` [B]. A teacher's `target` replaces the true velocity."""
    x = torch.lerp(clean, noise, t.view(-1, 1, 1, 1))
    expected = target(x, TIMESTEPS * t) if target else noise - clean
    velocity = predict(x, TIMESTEPS * t)
    return DenoisingResult(((velocity - expected) ** 2).mean(dim=1), x - t.view(-1, 1, 1, 1) * velocity)
