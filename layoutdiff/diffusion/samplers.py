"""Samplers. Each integrates x along `sigmas`, independently of layouts and networks.

`sigmas` holds the level of each evaluation, and then the level at which to end. A sampler yields
its estimate of the clean image after every evaluation. The last estimate is the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # `--help` reads the registry, and must not import torch
    from torch import Tensor

NOISE_CORRELATION = 0.4  # between the noise of successive `renoise` steps
DETERMINISTIC_SIGMA = 0.6  # below this level `renoise` draws no new noise


class Estimate(NamedTuple):
    clean: Tensor
    variance_weight: Tensor | None = None  # the paper's v, from a network that learns its variance


type Denoiser = Callable[[Tensor, float], Estimate]
type NoiseSource = Callable[[], Tensor]  # a new standard normal draw, shaped like x
type SampleFunction = Callable[[Denoiser, Tensor, Sequence[float], NoiseSource], Iterator[Tensor]]


def sample_ddim(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], draw_noise: NoiseSource
) -> Iterator[Tensor]:
    """Song et al. (2021) with η = 0, which is Euler's method in σ."""
    for sigma, sigma_next in pairwise(sigmas):
        clean = denoise(x, sigma).clean
        x = clean.lerp(x, sigma_next / sigma)
        yield clean


def sample_ddpm(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], draw_noise: NoiseSource
) -> Iterator[Tensor]:
    """Ancestral sampling, with the learned variance of Nichol and Dhariwal (2021) if there is one."""
    for sigma, sigma_next in pairwise(sigmas):
        clean, v = denoise(x, sigma)
        if sigma_next > 0:
            removed = sigma**2 - sigma_next**2
            posterior = removed * sigma_next**2 / sigma**2  # β̃ and β, at the scale of x
            beta = removed * (1 + sigma_next**2) / (1 + sigma**2)
            variance = posterior if v is None else posterior * (beta / posterior) ** ((v + 1) / 2)
            x = clean.lerp(x, sigma_next**2 / sigma**2) + variance**0.5 * draw_noise()
        yield clean


def sample_renoise(
    denoise: Denoiser,
    x: Tensor,
    sigmas: Sequence[float],
    draw_noise: NoiseSource,
    max_sigma: float = math.inf,
) -> Iterator[Tensor]:
    """For a network trained with a perceptual loss, whose estimates are sharper than the posterior's mean.

    An ODE solver treats that excess as a direction, and accumulates it into excessive contrast. This one
    adds mostly new noise to each estimate, as a consistency model's sampler does (Song et al. 2023).
    The last steps are DDIM's, since new noise there would remove fine texture. So are those above
    `max_sigma`, where it would draw every seed's composition towards the same average.
    """
    for sigma, sigma_next in pairwise(sigmas):
        clean = denoise(x, sigma).clean
        epsilon = (x - clean) / sigma
        if sigma <= max_sigma and sigma_next > DETERMINISTIC_SIGMA:
            epsilon = NOISE_CORRELATION * epsilon + math.sqrt(1 - NOISE_CORRELATION**2) * draw_noise()
        x = clean + sigma_next * epsilon
        yield clean


def sample_dpm_solver_2m(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], draw_noise: NoiseSource, stochastic: bool = False
) -> Iterator[Tensor]:
    """DPM-Solver++(2M), Lu et al. (2022): DDIM towards a line through the last two estimates.

    Its stochastic form replaces some of the noise in x with new noise, which damps earlier errors.
    """
    previous = None
    for i, (sigma, sigma_next) in enumerate(pairwise(sigmas)):
        target = clean = denoise(x, sigma).clean
        if previous is not None and sigma_next > 0:
            r = math.log(sigmas[i - 1] / sigma) / math.log(sigma / sigma_next)
            target = clean + (clean - previous) / (2 * r)
        ratio, previous = sigma_next / sigma, clean
        if stochastic:
            x = target.lerp(x, ratio**2) + sigma_next * math.sqrt(1 - ratio**2) * draw_noise()
        else:
            x = target.lerp(x, ratio)
        yield clean


def sample_dpm_solver(
    denoise: Denoiser, x: Tensor, sigmas: Sequence[float], draw_noise: NoiseSource
) -> Iterator[Tensor]:
    """The paper's sampler: single-step DPM-Solver on the predicted noise, Lu et al. (2022)."""

    def predict_noise(x: Tensor, sigma: float) -> Tensor:
        return (x - denoise(x, sigma).clean) / sigma

    def phi(z: float) -> float:
        return math.expm1(z) / z - 1

    first = 0
    for order in get_solver_orders(len(sigmas) - 1):
        start, *inner, end = sigmas[first : first + order + 1]
        first += order
        h = math.log(start / end)

        e = predict_noise(x, start)
        yield (clean := x - start * e)
        *points, x = (clean + sigma * e for sigma in (*inner, end))  # first-order steps
        if order == 2:
            x = x - end * math.expm1(h) * (predict_noise(points[0], inner[0]) - e)
            yield clean
        elif order == 3:
            u = points[1] - 2 * inner[1] * phi(2 * h / 3) * (predict_noise(points[0], inner[0]) - e)
            yield clean
            x = x - 1.5 * end * phi(h) * (predict_noise(u, inner[1]) - e)
            yield clean
    yield x


def get_solver_orders(evaluations: int) -> list[int]:
    """Third-order steps, then lower orders, so that the orders sum to `evaluations`."""
    ending = [[2, 1], [1], [2]][evaluations % 3]
    if evaluations in (2, 5):  # a second-order step over so long an interval diverges
        ending = [1, 1]
    return [3] * ((evaluations - sum(ending)) // 3) + ending
