import math

import diffusers
import pytest
import torch

from layoutdiff.diffusion import samplers
from layoutdiff.diffusion.registry import SAMPLERS
from layoutdiff.diffusion.samplers import Estimate
from layoutdiff.diffusion.schedule import ContinuousTime, DiscreteTime, RectifiedFlow
from tests.helpers import compute_relative_error

BETAS = {"beta_start": 1e-4, "beta_end": 0.02, "beta_schedule": "linear"}
START = torch.randn(1, 3, 4, 4, generator=torch.Generator().manual_seed(0))


def predict(x, t):
    """An arbitrary smooth function: ε, and the variance weight."""
    return torch.cat([0.9 * x + 0.1 * torch.sin(x + t / 300), torch.cos(x)], dim=1)


def sample(name, schedule, sigmas, start=START, predict=predict):
    times, generator = [], torch.Generator().manual_seed(1)

    def denoise(x, sigma):
        times.append(schedule.get_time(sigma))
        output = predict(schedule.get_alpha(sigma) * x, times[-1])
        return Estimate(schedule.predict_clean(x, sigma, output[:, :3]), output[:, 3:])

    x = start / schedule.get_alpha(sigmas[0])
    *_, result = SAMPLERS[name].sample(denoise, x, sigmas, lambda: torch.randn(x.shape, generator=generator))
    return result, times


def sample_with_diffusers(scheduler, channels=3, **options):
    x = START
    for t in scheduler.timesteps:
        x = scheduler.step(predict(x, t)[:, :channels], t, x, **options).prev_sample
    return x


def test_dpm_solver_gives_the_authors_check_values():
    sigmas = SAMPLERS["dpm-solver"].get_sigmas(ContinuousTime(), 25)
    result, times = sample("dpm-solver", ContinuousTime(), sigmas, torch.ones(1, 3), lambda x, t: x / 2)
    assert times[:4] == pytest.approx([999, 958.259, 915.723, 871.134], abs=2e-3)
    assert times[-3:] == pytest.approx([2.923, 1.041, 0.004], abs=2e-3)
    assert result[0, 0].item() == pytest.approx(8.7890, abs=1e-4)


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5, 6, 1000])
@pytest.mark.parametrize("prediction", ["noise", "velocity"])
def test_steps_are_network_evaluations(name, steps, prediction):
    schedule = SAMPLERS[name].create_schedule(prediction)
    result, times = sample(name, schedule, SAMPLERS[name].get_sigmas(schedule, steps))
    assert len(times) == steps and result.isfinite().all()


def sample_gaussian(name, prediction, steps, mean=0.8, std=0.1):
    """With the exact denoiser of Gaussian data, starting from unit noise as the pipeline does."""
    sampler, generator = SAMPLERS[name], torch.Generator().manual_seed(0)
    schedule = sampler.create_schedule(prediction)
    sigmas = sampler.get_sigmas(schedule, steps)

    def draw_noise():
        return torch.randn(10_000, generator=generator)

    def denoise(x, sigma):
        return Estimate(mean + (x - mean) * std**2 / (std**2 + sigma**2))

    *_, result = sampler.sample(denoise, draw_noise() / schedule.get_alpha(sigmas[0]), sigmas, draw_noise)
    return result


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5, 6])
@pytest.mark.parametrize("prediction", ["noise", "velocity"])
def test_few_steps_end_near_the_data(name, steps, prediction):
    result = sample_gaussian(name, prediction, steps)
    assert result.mean() == pytest.approx(0.8, abs=0.05) and result.std() < 0.3


@pytest.mark.parametrize("name", [name for name in SAMPLERS if "renoise" not in name])  # they are not exact
@pytest.mark.parametrize("prediction", ["noise", "velocity"])
def test_many_steps_reproduce_the_distribution(name, prediction):
    result = sample_gaussian(name, prediction, 300, std=0.5)
    assert (result.mean(), result.std()) == pytest.approx((0.8, 0.5), abs=0.025)


def test_ddim_matches_diffusers():
    reference = diffusers.DDIMScheduler(**BETAS, clip_sample=False)
    reference.set_timesteps(25)
    result, times = sample("ddim", DiscreteTime(), SAMPLERS["ddim"].get_sigmas(DiscreteTime(), 25))
    assert times == pytest.approx(reference.timesteps.tolist())
    assert compute_relative_error(result, sample_with_diffusers(reference)) < 1e-4


def test_ddpm_with_learned_variance_matches_diffusers():
    options = {"variance_type": "learned_range", "timestep_spacing": "linspace", "clip_sample": False}
    reference = diffusers.DDPMScheduler(**BETAS, **options)
    reference.set_timesteps(200)
    result, times = sample("ddpm", DiscreteTime(), SAMPLERS["ddpm"].get_sigmas(DiscreteTime(), 200))
    assert times == pytest.approx([round(i * 999 / 199) for i in reversed(range(200))])
    expected = sample_with_diffusers(reference, 6, generator=torch.Generator().manual_seed(1))
    assert compute_relative_error(result, expected) < 1e-3


def test_dpm_solver_2m_matches_diffusers():
    reference = diffusers.DPMSolverMultistepScheduler(**BETAS)
    reference.set_timesteps(20)
    result, _ = sample("dpm-solver++", DiscreteTime(), reference.sigmas.tolist())
    assert compute_relative_error(result, sample_with_diffusers(reference)) < 1e-4


def test_its_stochastic_form_matches_diffusers():
    reference = diffusers.DPMSolverMultistepScheduler(**BETAS, algorithm_type="sde-dpmsolver++")
    reference.set_timesteps(20)
    result, _ = sample("sde-dpm-solver++", DiscreteTime(), reference.sigmas.tolist())
    assert (
        compute_relative_error(
            result, sample_with_diffusers(reference, generator=torch.Generator().manual_seed(1))
        )
        < 1e-4
    )


def test_renoise_that_keeps_no_noise_is_a_consistency_sampler(monkeypatch):
    monkeypatch.setattr(samplers, "NOISE_CORRELATION", 0)
    reference = diffusers.LCMScheduler(
        **BETAS, timestep_scaling=1e6
    )  # which turns its boundary condition off
    reference.set_timesteps(4)
    sigmas = (1 / reference.alphas_cumprod[reference.timesteps] - 1).sqrt().tolist()
    result, _ = sample("renoise", DiscreteTime(), [*sigmas, 0.0])
    assert (
        compute_relative_error(
            result, sample_with_diffusers(reference, generator=torch.Generator().manual_seed(1))
        )
        < 1e-4
    )


@pytest.mark.parametrize(("name", "first_correlation"), [("renoise", 0.4), ("late-renoise", 1)])
def test_renoise_shows_the_network_its_noise_level_and_ends_as_ddim(name, first_correlation):
    generator, noises = torch.Generator().manual_seed(0), []

    def draw_noise():
        return torch.randn(100_000, generator=generator)

    def oracle(x, sigma):
        noises.append((x - 3) / sigma)
        return Estimate(torch.full_like(x, 3))

    list(SAMPLERS[name].sample(oracle, 3 + 9 * draw_noise(), [9, 1.4, 1, 0.5, 0.2, 0], draw_noise))
    moments = torch.stack(noises).cov()
    assert moments.diagonal() == pytest.approx([1] * 5, abs=0.02)
    assert moments.diagonal(1) == pytest.approx([first_correlation, 0.4, 1, 1], abs=0.02)


@pytest.mark.parametrize("name", ["dpm-solver++", "dpm-solver", "ddim"])
def test_a_flow_of_gaussian_data_has_its_closed_form(name):
    std, schedule = 0.5, RectifiedFlow()

    def predict_velocity(x, time):
        t = time / 1000
        return x * (t - (1 - t) * std**2) / (t**2 + (1 - t) ** 2 * std**2)

    sigmas = SAMPLERS[name].get_sigmas(schedule, 300)
    expected = START * (1 + sigmas[0]) * std / math.hypot(std, sigmas[0])
    assert (
        compute_relative_error(sample(name, schedule, sigmas, predict=predict_velocity)[0], expected) < 0.02
    )
