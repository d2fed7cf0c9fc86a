"""The Triton kernels against plain PyTorch: on a GPU, or else in Triton's interpreter."""

import os
from functools import partial
from importlib.util import find_spec

import pytest
import torch
import torch.nn.functional as F

from layoutdiff.model.attention import LayoutKeys, ObjectAwareCrossAttention
from layoutdiff.runtime.kernels import create_verified_network
from tests.helpers import BEACH, compute_relative_error, create_pipeline, create_tiny_config, run_python
from tests.layoutdiff.inputs import ALL_OPTIONS, make_inputs

if not find_spec("triton"):
    pytest.skip("needs Triton", allow_module_level=True)

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if IS_INTERPRETED else "cuda"
DTYPE, TOLERANCE = (torch.float32, 1e-5) if IS_INTERPRETED else (torch.float16, 2e-3)
needs_backend = pytest.mark.skipif(
    not IS_INTERPRETED and not torch.cuda.is_available(), reason="needs a CUDA device, or the interpreter"
)


@pytest.mark.skipif(IS_INTERPRETED or torch.cuda.is_available(), reason="the kernels run directly")
def test_this_file_passes_in_the_interpreter():
    """Triton reads the variable on import, so it needs a process of its own."""
    pytest.importorskip("triton", "3.7", reason="the interpreter of Triton 3.6 fails with NumPy 2.6")
    process = run_python("-m", "pytest", "-n0", __file__, env=os.environ | {"TRITON_INTERPRET": "1"})
    assert process.returncode == 0 and " passed, 1 skipped" in process.stdout, process.stdout


def draw_normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE, DTYPE)


def use_two_groups(network):
    """The interpreter is slow, and runs one program per group."""
    for module in network.modules():
        if isinstance(module, torch.nn.GroupNorm):
            module.num_groups = 2
    return network


def check_feature_map(actual, expected):
    moments = torch.stack([expected.sum(dim=(2, 3)), expected.square().sum(dim=(2, 3))], dim=1)
    assert compute_relative_error(actual.values, expected) < TOLERANCE
    assert compute_relative_error(actual.moments.sum(dim=1), moments) < TOLERANCE


@needs_backend
@torch.no_grad()
def test_normalize_matches_the_separate_operations():
    """A group spans both parts, and its 17 chunks take two reads."""
    from layoutdiff.runtime.kernels.norms import normalize
    from layoutdiff.runtime.kernels.residuals import sum_moments

    norm = torch.nn.GroupNorm(2, 192, device=DEVICE, dtype=DTYPE)
    norm.weight.data, norm.bias.data, bias = draw_normal(3, 192)
    x, modulation = draw_normal(2, 192, 42, 50) + 1, draw_normal(2, 2 * 192)
    parts = list(map(sum_moments, x.split(160, dim=1), bias.split(160)))
    actual = normalize(norm, parts, input_bias=bias, modulation=modulation, activate=True, downsample=True)

    scale, shift = modulation.double()[..., None, None].chunk(2, dim=1)
    normalized = norm.double()(x.double() + bias[:, None, None])
    expected = F.avg_pool2d(F.silu(normalized * (1 + scale) + shift), 2)
    assert compute_relative_error(actual, expected) < TOLERANCE


@needs_backend
@pytest.mark.parametrize("size", [(5, 7), (10, 14), (20, 28)])
def test_add_residual_resamples_the_residual(size):
    from layoutdiff.runtime.kernels.residuals import add_residual

    h, bias, x = draw_normal(2, 160, 10, 14), draw_normal(160), draw_normal(2, 160, *size) / 2
    expected = h.double() + bias[:, None, None] + F.interpolate(x.double(), (10, 14), mode="area")
    check_feature_map(add_residual(h, bias, x), expected)


@needs_backend
@pytest.mark.parametrize("split", [96, 64], ids=["one part", "two parts"])
def test_add_projection_matches_a_convolution(split):
    from layoutdiff.runtime.kernels.residuals import add_projection

    h, bias, x = draw_normal(2, 160, 10, 14), draw_normal(160), draw_normal(2, 96, 10, 14)
    weight = draw_normal(160, 96, 1, 1) / 10
    expected = h.double() + F.conv2d(x.double(), weight.double(), bias.double())
    check_feature_map(add_projection(h, bias, x.split(split, dim=1), weight), expected)


@needs_backend
@pytest.mark.parametrize("is_masked", [False, True])
@torch.no_grad()
def test_attention_matches_the_plain_block_across_tiles(is_masked):
    from layoutdiff.runtime.kernels.modules import KernelAttention
    from layoutdiff.runtime.kernels.residuals import sum_moments

    block = ObjectAwareCrossAttention(64, 9, 32, 32, object_aware=True).to(DEVICE, DTYPE)
    block.out.reset_parameters()
    mask = torch.arange(81 + 22, device=DEVICE) < torch.tensor([82, 100], device=DEVICE).view(2, 1, 1, 1)
    p_image = draw_normal(1, 81, 2, 32).expand(2, -1, -1, -1)
    keys = LayoutKeys(
        draw_normal(2, 22, 2, 64), draw_normal(2, 22, 2, 32), p_image, mask if is_masked else None
    )
    x = draw_normal(2, 64, 9, 9) / 100  # so that the residual does not hide an error
    expected = block(x, keys)
    block.__class__ = KernelAttention
    assert compute_relative_error(block([sum_moments(x)], keys)[0].values, expected) < 2 * TOLERANCE


@needs_backend
def test_the_network_gives_the_plain_output():
    from layoutdiff.runtime.kernels.modules import KernelAttention, substitute_kernels

    config = create_tiny_config(**ALL_OPTIONS, side=8)
    network = use_two_groups(create_pipeline(config, DTYPE, DEVICE).model)
    reference = use_two_groups(create_pipeline(config).model)
    substitute_kernels(network)
    actual = network(*make_inputs(config, [BEACH], device=DEVICE)).cpu()
    assert {type(block) for block in network.get_attention_blocks()} == {KernelAttention}
    assert compute_relative_error(actual, reference(*make_inputs(config, [BEACH]))) < 10 * TOLERANCE


@needs_backend
def test_the_training_kernels_give_the_plain_gradients():
    from layoutdiff.runtime.kernels.training import substitute_training_kernels

    config = create_tiny_config(**ALL_OPTIONS, side=12, attention_sides=())  # two chunks, one of them partial

    def compute_gradients(device, has_kernels):
        network = use_two_groups(create_pipeline(config, device=device).model.requires_grad_())
        if has_kernels:
            substitute_training_kernels(network)
        with torch.autocast("cuda", torch.bfloat16, enabled=device == "cuda"):
            output = network(*make_inputs(config, [BEACH, []], device=device))
        output.square().sum().backward()
        return {name: p.grad.cpu() for name, p in network.named_parameters() if p.grad is not None}

    actual, expected = compute_gradients(DEVICE, True), compute_gradients("cpu", False)
    errors = {
        name: compute_relative_error(actual[name], expected[name])
        for name in expected
        if expected[name].any()
    }
    assert not {name: e for name, e in errors.items() if not e < (1e-3 if IS_INTERPRETED else 0.15)}


@needs_backend
def test_training_kernels_that_are_wrong_or_fail_are_not_used(monkeypatch, caplog):
    from layoutdiff.runtime.kernels import training

    # One block, because the interpreter is slow.
    monkeypatch.setattr(training, "TRIAL_BLOCKS", [(192, 64, None)])
    verify = partial(training.verify_training_kernels.__wrapped__, torch.device(DEVICE), DTYPE)
    assert verify()
    monkeypatch.setattr(training, "add_residual", lambda h, bias, x: h.add_(x))
    assert not verify() and "relative error" in caplog.text
    monkeypatch.setattr(training, "sum_moments", None)
    assert not verify() and "not callable" in caplog.text


@needs_backend
@pytest.mark.parametrize(
    ("attend", "message"),
    [
        (None, None),
        (lambda qkv, _: qkv.chunk(3, dim=-1)[0], "relative error is"),
        (lambda *_: 1 / 0, "by zero"),
    ],
    ids=["correct", "wrong result", "exception"],
)
def test_only_kernels_that_reproduce_the_network_are_used(attend, message, monkeypatch, caplog):
    if attend:
        monkeypatch.setattr("layoutdiff.runtime.kernels.modules.attend", attend)
    config = create_tiny_config(side=8)
    network = use_two_groups(create_pipeline(config, torch.float16, DEVICE).model)
    x, t, classes, boxes, *_ = make_inputs(config, [BEACH], device=DEVICE)
    selected = create_verified_network(network, x, t, network.compute_condition(classes, boxes))
    assert (selected is network) == (message is not None)
    assert message in caplog.text if message else not caplog.text
