import math

import pytest
import torch
from diffusers import DDPMScheduler
from torch.distributions import Normal, kl_divergence

from layoutdiff.diffusion.schedule import RectifiedFlow
from train.losses.denoising import compute_noise_loss, compute_velocity_loss, sample_times


@pytest.mark.parametrize("t", [0, 1, 500, 999])
def test_the_noise_loss_is_the_hybrid_objective(t):
    torch.manual_seed(0)
    clean = torch.randint(256, (1, 3, 8, 8)) / 127.5 - 1
    clean[0, 0, 0, :2] = torch.tensor([-1, 1])
    noise, v = torch.randn(2, 1, 3, 8, 8)
    epsilon = (noise + 0.3 * torch.randn_like(noise)).requires_grad_()
    u = torch.tensor([(t + 0.5) / 1000])
    actual = compute_noise_loss(lambda x, t: torch.cat([epsilon, v], 1), clean, noise, u).errors.mean()

    beta = DDPMScheduler(beta_start=1e-4, beta_end=0.02).betas.double()
    abar = (1 - beta).cumprod(0)
    previous = torch.cat([torch.ones(1), abar[:-1]])
    posterior = (beta * (1 - previous) / (1 - abar))[max(t, 1)]
    x = abar[t].sqrt() * clean + (1 - abar[t]).sqrt() * noise

    def compute_mean(x0):
        return (previous[t].sqrt() * beta[t] * x0 + (1 - beta[t]).sqrt() * (1 - previous[t]) * x) / (
            1 - abar[t]
        )

    variance = beta[t] ** ((v + 1) / 2) * posterior ** (1 - (v + 1) / 2)
    model = Normal(compute_mean((x - (1 - abar[t]).sqrt() * epsilon) / abar[t].sqrt()), variance.sqrt())
    if t:
        nats = kl_divergence(Normal(compute_mean(clean), posterior.sqrt()), model)
    else:
        high, low = (torch.where(clean == s, s * 9.0, clean + s / 255) for s in (1, -1))
        nats = -(model.cdf(high) - model.cdf(low)).log()
    expected = ((epsilon - noise) ** 2 + nats / math.log(2)).mean()
    assert actual.item() == pytest.approx(expected.item(), rel=2e-3)

    (gradient,) = torch.autograd.grad(actual, epsilon)  # the bound trains the variance alone
    torch.testing.assert_close(gradient, 2 * (epsilon - noise) / noise.numel())


def test_the_velocity_loss_agrees_with_the_sampling_schedule():
    clean, noise = torch.randn(2, 1, 4, 4, 4)

    def predict_exactly(x, time):
        sigma, flow = time.item() / (1000 - time.item()), RectifiedFlow()
        torch.testing.assert_close(flow.predict_clean(x / flow.get_alpha(sigma), sigma, noise - clean), clean)
        return noise - clean

    errors, estimate = compute_velocity_loss(predict_exactly, clean, noise, torch.tensor([0.3]))
    assert not errors.any()
    torch.testing.assert_close(estimate, clean)


@pytest.mark.parametrize("fraction", [0, 0.1, 1])
def test_times_are_a_mixture_of_uniform_and_logit_normal(fraction):
    times, t = sample_times(torch.linspace(0, 1, 10_001)[:-1], fraction), torch.tensor([0.02, 0.3, 0.6, 0.98])
    expected = fraction * t + (1 - fraction) * Normal(0.4, 1).cdf(t.logit())
    torch.testing.assert_close((times[:, None] < t).float().mean(0), expected, atol=1e-3, rtol=0)
