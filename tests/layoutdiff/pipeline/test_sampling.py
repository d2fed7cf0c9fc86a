from dataclasses import replace

import pytest
import torch

from layoutdiff import Layout
from layoutdiff.config import Sampling
from layoutdiff.model import layout_tensors
from layoutdiff.pipeline.sampling import create_denoiser
from tests.helpers import BEACH, create_pipeline, create_tiny_config

X = torch.randn(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def create_flow_pipeline(guidance_input):
    config = create_tiny_config(learned_variance=False, guidance_input=guidance_input)
    return create_pipeline(replace(config, prediction="velocity"))


def estimate_clean(pipe, scale, sigma):
    sampling = Sampling("renoise", guidance_scale=scale, guidance_interval=(0.5, 2))
    return replace(create_denoiser(pipe, [Layout(BEACH)], sampling), clips=False)(X, sigma).clean


@torch.no_grad()
def compute_expected(pipe, layout, sigma, input_scale=1.0):
    """x − t·v at t = σ / (1 + σ), from the plain network."""
    x, t = X / (1 + sigma), sigma / (1 + sigma)
    slots = layout_tensors([Layout(layout)], pipe.config)
    return x - t * pipe.model(x, torch.tensor([1000 * t]), *slots, guidance_scale=torch.tensor([input_scale]))


@pytest.mark.parametrize(("sigma", "input_scale"), [(1.0, 3.0), (3.0, 1.0), (0.4, 1.0)])
def test_a_distilled_network_takes_the_scale_within_the_interval(sigma, input_scale):
    pipe = create_flow_pipeline(guidance_input=True)
    actual = estimate_clean(pipe, 3, sigma)
    assert torch.allclose(actual, compute_expected(pipe, BEACH, sigma, input_scale), atol=1e-4)
    assert not torch.allclose(actual, compute_expected(pipe, BEACH, sigma, 4 - input_scale), atol=1e-2)


@pytest.mark.parametrize(
    ("guidance_input", "scale", "sigma"), [(True, 0.5, 1.0), (True, 7, 1.0), (False, 3, 3.0)]
)
def test_other_scales_and_networks_are_guided_by_two_passes(guidance_input, scale, sigma):
    pipe = create_flow_pipeline(guidance_input)
    expected = torch.lerp(compute_expected(pipe, [], sigma), compute_expected(pipe, BEACH, sigma), scale)
    assert torch.allclose(estimate_clean(pipe, scale, sigma), expected, atol=1e-3)
