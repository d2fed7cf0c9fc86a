import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.train.helpers import make_config
from train.optimizers import Muon, compute_learning_rate, orthogonalize


def compute_schedule(*overrides, preset="debug"):
    config = make_config("d", "o", *overrides, preset=preset)
    return [compute_learning_rate(config, step) / config.learning_rate for step in range(config.steps)]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["steps=10", "warmup_steps=4", "decay_fraction=0.4"], [1, 2, 3, 4, 4, 4, 4, 3, 2, 1]),
        (["steps=6", "warmup_steps=2", "decay_fraction=1"], [2, 4, 4, 3, 2, 1]),
        (["steps=3", "warmup_steps=0", "decay_fraction=0"], [4, 4, 4]),
    ],
)
def test_the_rate_warms_up_holds_and_decays(overrides, expected):
    assert compute_schedule(*overrides) == pytest.approx([quarters / 4 for quarters in expected])


def test_the_papers_rate_is_constant():
    assert compute_schedule("steps=100", preset="coco-256") == [1] * 100


@given(st.integers(1, 300), st.sampled_from(["finetune", "small", "starter", "debug"]))
def test_a_shortened_run_reaches_its_rate_in_the_first_half(steps, preset):
    schedule = compute_schedule(f"steps={steps}", preset=preset)
    assert min(schedule) > 0 and max(schedule) == 1 and schedule.index(1) <= steps // 2


def test_muon_equals_pytorchs_on_flattened_kernels():
    torch.manual_seed(0)
    shapes = [(16, 8, 3, 3), (40, 16), (16, 8, 3, 3)]  # two of them are updated as one batch
    kernels = [torch.nn.Parameter(0.1 * torch.randn(shape)) for shape in shapes]
    matrices = [torch.nn.Parameter(kernel.detach().flatten(1).clone()) for kernel in kernels]
    optimizer = Muon(kernels, 0.1, 2.0, torch.bfloat16)
    reference = torch.optim.Muon(matrices, 0.1, weight_decay=2.0, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for scale, (kernel, matrix) in enumerate(zip(kernels, matrices, strict=True), start=1):
            kernel.grad = torch.randn_like(kernel) * scale**2
            matrix.grad = kernel.grad.flatten(1).clone()
        optimizer.step(), reference.step()
    for kernel, matrix in zip(kernels, matrices, strict=True):
        assert (kernel.flatten(1) - matrix).norm() / matrix.norm() < 0.03


@pytest.mark.parametrize("rank", [64, 3])
def test_the_square_iteration_equals_the_plain_one_in_float64(rank):
    torch.manual_seed(0)
    matrices = torch.randn(2, 64, rank) * torch.logspace(0, -4, rank) @ torch.randn(2, rank, 576)
    expected = orthogonalize(matrices.double())
    assert (orthogonalize(matrices) - expected).norm() < 0.01 * expected.norm()
