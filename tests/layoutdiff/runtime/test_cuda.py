from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from layoutdiff.attention_maps import attention_maps
from layoutdiff.config import SAMPLERS
from layoutdiff.runtime.graphs import CapturedGraph
from layoutdiff.runtime.optimization import optimize_for_training
from tests.helpers import BEACH, compute_relative_error, create_pipeline, create_tiny_config, get_pixels
from tests.layoutdiff.inputs import ALL_OPTIONS, make_inputs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = torch.device("cuda")
TOLERANCES = {"float32": 1e-3, "float16": 2e-2, "bfloat16": 0.1}


@pytest.fixture(autouse=True)
def _disable_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def test_every_call_executes_once_and_returns_its_own_output():
    total, python_calls = torch.zeros(2, device=CUDA), []

    def accumulate(pair, absent):
        python_calls.append(absent)
        return [total.add_(pair[0] * pair[1]) + 0]

    graph = CapturedGraph(accumulate, CUDA, warmup_calls=2)
    arguments = [(torch.full((2,), float(n)), torch.ones(2, device=CUDA)) for n in range(1, 7)]
    outputs = [graph(pair, None) for pair in arguments]
    assert [output[0][0].item() for output in outputs] == [1, 3, 6, 10, 15, 21]
    assert python_calls == [None] * 3
    assert graph()[0][0].item() == 27  # the omitted arguments keep their values
    with pytest.raises(ValueError, match="captured for shapes"):
        graph((torch.ones(1), torch.ones(2)), None)


def test_a_function_without_arguments_or_result_is_captured():
    counter = torch.zeros((), device=CUDA)

    def increment():
        counter.add_(1)

    graph = CapturedGraph(increment, CUDA)
    assert [graph() for _ in range(6)] == [None] * 6 and counter.item() == 6


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("options", [{}, ALL_OPTIONS], ids=["paper", "all options"])
def test_replays_follow_new_inputs_batch_sizes_and_weights(options, dtype, monkeypatch):
    monkeypatch.setattr("layoutdiff.runtime.runner.MIN_KERNEL_MAP_ELEMENTS", 0)
    config = create_tiny_config(**options)
    reference, pipe = create_pipeline(config), create_pipeline(config, dtype, CUDA)
    for _ in range(2):
        for seed, layouts in enumerate([[BEACH], [BEACH, []], [BEACH[:1]], [[], BEACH[1:]], [[]], [[], []]]):
            x, t, *inputs = make_inputs(config, layouts, seed)
            condition = pipe.runner.compute_condition(*inputs)
            for step_input in (x, -x):
                actual = pipe.runner(step_input.cuda(), t.cuda(), condition).cpu()
                assert (
                    compute_relative_error(actual, reference.model(step_input, t, *inputs))
                    < TOLERANCES[dtype]
                )
        assert [captured.graph is not None for captured in pipe.runner.graphs.values()] == [True, True]
        for network in (reference.model, pipe.model):
            network.stem.weight.neg_()


def test_gradients_of_the_training_substitutes_match_the_cpu():
    config = create_tiny_config(**ALL_OPTIONS, width=64)

    def compute_gradients(network, device):
        output = network.requires_grad_()(*make_inputs(config, [BEACH, []], device=device))
        gradients = torch.autograd.grad(output.square().sum(), list(network.parameters()))
        return torch.cat([gradient.flatten().cpu() for gradient in gradients])

    actual = compute_gradients(optimize_for_training(create_pipeline(config, device=CUDA).model), CUDA)
    assert compute_relative_error(actual, compute_gradients(create_pipeline(config).model, "cpu")) < 1e-3


@pytest.fixture(scope="module")
def pipes():
    """The same latent model with a guide, on the GPU and on the CPU."""
    config = create_tiny_config(latent=True, **ALL_OPTIONS)
    config = replace(config, guide=config.architecture, sampling=config.sampling.override(autoguidance=0.5))
    return create_pipeline(config, device=CUDA), create_pipeline(config)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_batch_of_images_matches_the_cpu(pipes, sampler):
    layout = [BEACH[0] | {"color": "red"}, *BEACH[1:]]
    results = [pipe(layout, 0, 6, sampler=sampler, num_images=2).images for pipe in pipes]
    assert max(abs(get_pixels(a) - get_pixels(b)).mean() for a, b in zip(*results, strict=True)) < 1


def test_edits_and_attention_maps_match_the_cpu():
    pipes = [create_pipeline(create_tiny_config(**ALL_OPTIONS), device=device) for device in (CUDA, "cpu")]
    image = pipes[1](BEACH, 0, 3).images[0]
    actual, expected = (get_pixels(pipe.edit(image, BEACH, BEACH[:2], 0, 4).images[0]) for pipe in pipes)
    assert abs(actual - expected).mean() < 1
    assert compute_relative_error(*(attention_maps(pipe, image, BEACH) for pipe in pipes)) < 1e-2


def test_concurrent_requests_get_their_own_images(pipes):
    def generate(seed):
        return get_pixels(pipes[0](BEACH[: 1 + seed % 3], seed, 6).images[0])

    expected = [generate(seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        actual = list(pool.map(generate, range(6)))
    assert max(abs(a - b).mean() for a, b in zip(actual, expected, strict=True)) < 0.5
