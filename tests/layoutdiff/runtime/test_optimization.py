import copy

import pytest
import torch
import torch.nn.functional as F

from layoutdiff.runtime import private_api
from layoutdiff.runtime.convolutions import PackedConv, TrainableConv
from layoutdiff.runtime.optimization import optimize_for_inference, optimize_for_training
from layoutdiff.runtime.runner import Runner
from layoutdiff.runtime.winograd import (
    TILINGS,
    UPSAMPLING_TILING,
    DifferentiableWinograd,
    WinogradConvolution,
)
from tests.helpers import BEACH, compute_relative_error, create_tiny_pipeline
from tests.layoutdiff.inputs import ALL_OPTIONS, make_inputs

OPTIONS = [{}, {"fusion_layers": 0, "object_aware": False}, ALL_OPTIONS]


@pytest.mark.parametrize("options", OPTIONS)
def test_training_substitutes_give_the_plain_outputs_and_gradients(options):
    pipe = create_tiny_pipeline(width=64, **options)
    plain, inputs = pipe.model.requires_grad_(), make_inputs(pipe.config, [BEACH, []])
    optimized = optimize_for_training(copy.deepcopy(plain))

    def compute_output_and_gradients(network):
        output = network(*inputs)
        gradients = torch.autograd.grad(output.square().sum(), list(network.parameters()))
        return output, torch.cat([gradient.flatten() for gradient in gradients])

    assert list(optimized.state_dict()) == list(plain.state_dict())
    assert type(optimized.head[0]) is not type(plain.head[0])
    assert max(map(compute_relative_error, *map(compute_output_and_gradients, (optimized, plain)))) < 1e-4


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("layouts", [[BEACH], [BEACH, []]])
def test_inference_substitutes_give_the_plain_outputs(options, layouts):
    pipe = create_tiny_pipeline(**options)
    optimized, inputs = optimize_for_inference(pipe.model), make_inputs(pipe.config, layouts)
    assert compute_relative_error(optimized(*inputs), pipe.model(*inputs)) < 1e-5
    assert list(optimized.state_dict()) == list(pipe.model.state_dict())
    assert optimized.stem.weight is pipe.model.stem.weight
    assert all("runtime" not in type(module).__module__ for module in pipe.model.modules())


def test_bfloat16_attention_on_the_cpu_applies_the_mask(pipe):
    block = next(optimize_for_inference(pipe.model).get_attention_blocks())
    q, k, v = torch.randn(2, 1, 64, 8), torch.randn(2, 1, 74, 8), torch.randn(2, 1, 74, 4)
    mask = torch.arange(74) < torch.tensor([65, 70]).view(2, 1, 1, 1)
    actual = block.attend(q.bfloat16(), k.bfloat16(), v.bfloat16(), mask)
    assert compute_relative_error(actual, F.scaled_dot_product_attention(q, k, v, mask)) < 0.02


@torch.no_grad()
def test_winograd_equals_the_convolution():
    conv, x = PackedConv(5, 7, 3, padding=1), torch.randn(2, 5, 6, 9)
    torch.testing.assert_close(conv.convolve_winograd(x), F.conv2d(x, conv.weight, conv.bias, padding=1))


@pytest.mark.parametrize("tiling", [*TILINGS, UPSAMPLING_TILING])
@pytest.mark.parametrize("shape", [(1, 1, 2), (3, 12, 8), (2, 43, 73), (1, 8, 1100)])
def test_tiled_winograd_equals_the_convolution(tiling, shape):
    """The shapes give one partial tile, whole tiles, strips that span images, and one row per strip."""
    x, kernel, bias = torch.randn(shape[0], 5, *shape[1:]), torch.randn(7, 5, 3, 3), torch.randn(7)
    expected = F.conv2d(
        F.interpolate(x.double(), scale_factor=tiling.upsampling), kernel.double(), bias.double(), padding=1
    )
    assert compute_relative_error(WinogradConvolution(kernel, bias, tiling)(x), expected) < 2e-6


@pytest.mark.parametrize("tiling", [*TILINGS, UPSAMPLING_TILING])
@pytest.mark.parametrize("shape", [(1, 1, 2), (3, 12, 8), (2, 43, 73), (1, 8, 1100)])
def test_winograd_gradients_equal_the_convolutions(tiling, shape):
    inputs = [torch.randn(s, requires_grad=True) for s in [(shape[0], 5, *shape[1:]), (7, 5, 3, 3), (7,)]]
    x, kernel, bias = (tensor.double() for tensor in inputs)
    expected = F.conv2d(F.interpolate(x, scale_factor=tiling.upsampling), kernel, bias, padding=1).float()
    actual, direction = DifferentiableWinograd.apply(*inputs, tiling), torch.randn_like(expected)
    gradients = [torch.autograd.grad(y, inputs, direction) for y in (actual, expected)]
    assert max(map(compute_relative_error, *gradients)) < 1e-5


def test_a_frozen_winograd_convolution_gives_the_gradient_of_its_input():
    conv = TrainableConv(64, 64, 3, padding=1, bias=False).requires_grad_(False)
    x = torch.randn(2, 64, 16, 16, requires_grad=True)
    actual, expected = conv(x), F.conv2d(x, conv.weight, padding=1)
    assert "Winograd" in actual.grad_fn.name()
    gradients = [torch.autograd.grad(y.relu_().square().sum(), x)[0] for y in (actual, expected)]
    assert compute_relative_error(*gradients) < 1e-5
    with torch.autocast("cpu", torch.bfloat16):
        assert conv(x).dtype == torch.bfloat16


@pytest.mark.parametrize(("size", "tile_sides"), [((17, 16), [4]), ((8, 8), [2]), ((4, 4), [])])
@torch.no_grad()
def test_a_packed_convolution_chooses_larger_tiles_for_a_larger_map(size, tile_sides):
    conv, x = PackedConv(192, 192, 3, padding=1, bias=False), torch.randn(1, 192, *size)
    assert compute_relative_error(conv(x), F.conv2d(x, conv.weight, padding=1)) < 1e-5
    assert [tiling.m for tiling in conv.winograd_convolutions] == tile_sides


def test_hooks_are_not_copied():
    pipe, calls = create_tiny_pipeline(), []
    pipe.model.head.register_forward_pre_hook(lambda *_: calls.append("before"))
    pipe.model.head.register_forward_hook(lambda *_: calls.append("after"), with_kwargs=True)
    inputs = make_inputs(pipe.config, [BEACH])
    optimize_for_inference(pipe.model)(*inputs)
    assert calls == []
    pipe.model(*inputs)
    assert calls == ["before", "after"]


@pytest.mark.parametrize("side", [16, 64], ids=["batched", "row by row"])
def test_the_runner_follows_changes_to_the_weights(side):
    pipe = create_tiny_pipeline(side=side, **ALL_OPTIONS, multipliers=(1, 1, 1))
    x, t, *inputs = make_inputs(pipe.config, [BEACH, []])
    for _ in range(2):
        actual = pipe.runner(x, t, pipe.runner.compute_condition(*inputs))
        assert compute_relative_error(actual, pipe.model(x, t, *inputs)) < 1e-4
        pipe.model.stem.weight.mul_(-2)


@pytest.fixture
def clear_probes():
    def clear():
        for value in vars(private_api).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()

    clear()
    yield
    clear()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_this_torch_passes_the_probes():
    assert private_api.can_pack(torch.zeros(1)) and private_api._has_foreach("copy_")
    assert private_api.get_version(tensor := torch.zeros(1)) == private_api.get_version(tensor)


def test_missing_private_functions_fall_back_to_public_ones(pipe, monkeypatch, clear_probes):
    monkeypatch.setattr(torch.ops, "mkldnn", object(), raising=False)
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    x, t, *inputs = make_inputs(pipe.config, [BEACH])
    runner = Runner(pipe.model)
    assert (
        compute_relative_error(runner(x, t, runner.compute_condition(*inputs)), pipe.model(x, t, *inputs))
        < 1e-5
    )
    assert not private_api.has_cpu_bfloat16() and not private_api.can_pack(x)


@pytest.mark.parametrize("is_missing", [False, True])
def test_tensors_are_updated_with_or_without_foreach(is_missing, monkeypatch, clear_probes):
    for method in ["copy_", "mul_"] * is_missing:
        monkeypatch.delattr(torch, f"_foreach_{method}")
    targets = list(torch.zeros(2))
    private_api.update_tensors("copy_", targets, torch.tensor([1.0, 2.0]).unbind(), non_blocking=True)
    private_api.update_tensors("mul_", targets, torch.tensor(3.0))
    assert targets == [3, 6]
