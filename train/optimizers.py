"""The optimizers, the learning-rate schedule, and the moving average of the weights."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.swa_utils import get_ema_multi_avg_fn

from layoutdiff.runtime.private_api import update_tensors
from train.config import TrainConfig

MAX_DISTILLATION_RATE, DECODER_RATE = 5e-4, 1.1e-3
A, B, C = 3.4445, -4.775, 2.0315  # a Newton-Schulz step takes a singular value s to As + Bs³ + Cs⁵


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al. 2024). torch.optim.Muon rejects conv kernels."""

    def __init__(self, parameters: list[nn.Parameter], lr: float, decay: float, dtype: torch.dtype) -> None:
        # Parameters of one shape form a group, which is updated as one batch.
        shapes = dict.fromkeys(p.shape for p in parameters)
        groups = [{"params": [p for p in parameters if p.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "momentum": 0.95, "weight_decay": decay})
        self.dtype = dtype if dtype == torch.bfloat16 else torch.float32  # float16 would underflow

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters, momentum = group["params"], group["momentum"]
            gradients = torch.stack([p.grad.movedim(1, -1) for p in parameters])  # channels-last
            if not (state := self.state[parameters[0]]):  # "average" is the momentum buffer's stored key
                state["average"] = torch.zeros_like(gradients)
            directions = gradients.lerp(state["average"].lerp_(gradients, 1 - momentum), momentum)
            matrices = orthogonalize(directions.flatten(2).to(self.dtype))
            # This scale matches the RMS of AdamW's updates, so both share one learning rate.
            step_size = group["lr"] * 0.2 * math.sqrt(max(matrices.shape[1:]))
            update_tensors("mul_", parameters, 1 - group["lr"] * group["weight_decay"])
            updates = matrices.reshape_as(gradients).float().contiguous().mul_(step_size)
            update_tensors("sub_", parameters, updates.movedim(-1, 2).unbind())


def orthogonalize(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value of [B, m, n] close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if x.dtype == torch.float32 and x.shape[2] > 2 * x.shape[1]:
        # The steps' product needs only square matrices. That is 2.5 times as fast for a 3×3 kernel, but
        # squares the condition number, which is too much for bfloat16.
        gram, identity = x @ x.mT, torch.eye(x.shape[1], device=x.device)
        product = identity
        for _ in range(5):
            factor = A * identity + torch.baddbmm(gram, gram, gram, beta=B, alpha=C)
            product, gram = factor @ product, factor @ gram @ factor
        return product @ x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=B, alpha=C), x, beta=A)
    return x


def build_optimizers(network: nn.Module, config: TrainConfig, dtype: torch.dtype) -> list[Optimizer]:
    matrices, others = list[nn.Parameter](), list[nn.Parameter]()
    for name, p in network.named_parameters():
        is_block_matrix = p.ndim > 1 and name.startswith(("down.", "middle.", "up.", "fusion."))
        (matrices if is_block_matrix else others).append(p)
    adamw = AdamW(others, config.learning_rate, (0.9, config.adam_beta2), weight_decay=0.0, fused=True)
    if config.optimizer == "muon":
        return [adamw, Muon(matrices, config.learning_rate, config.weight_decay, dtype)]
    adamw.add_param_group({"params": matrices, "weight_decay": config.weight_decay})
    return [adamw]


def compute_learning_rate(config: TrainConfig, step: int) -> float:
    """For the update after `step` finished ones. Distillation and the decoder have their own schedules."""
    match config.get_phase(step):
        case "decoder":
            factor = _compute_short_rate_factor(step - config.decoder_start, config.decoder_steps, 100)
            return DECODER_RATE * factor
        case "distillation":
            factor = _compute_short_rate_factor(step - config.steps, config.distillation_steps, 40)
            return min(config.learning_rate, MAX_DISTILLATION_RATE) * factor
    factor = _compute_rate_factor(step, config.steps, config.effective_warmup_steps, config.decay_fraction)
    return config.learning_rate * factor


def _compute_rate_factor(step: int, steps: int, warmup_steps: int, decay_fraction: float) -> float:
    """Linear warm-up, a constant 1, then linear decay."""
    decay_steps = min(decay_fraction * steps, steps - warmup_steps)
    return min((step + 1) / max(warmup_steps, 1), 1, (steps - step) / max(decay_steps, 1))


def _compute_short_rate_factor(step: int, steps: int, max_warmup_steps: int) -> float:
    return _compute_rate_factor(step, steps, min(max_warmup_steps, steps // 5), decay_fraction=0.8)


def set_learning_rate(optimizers: Iterable[Optimizer], learning_rate: Tensor | float) -> None:
    """A rate in GPU memory can change between the replays of a CUDA graph."""
    is_capturable = isinstance(learning_rate, Tensor) and learning_rate.is_cuda
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group.update(lr=learning_rate, capturable=is_capturable)


def update_ema(ema_model: nn.Module, network: nn.Module, decay: float, step: int) -> None:
    """The decay warms up with `step`, or a short run would save mostly its initial weights."""
    average = get_ema_multi_avg_fn(min(decay, (2 + step) / (11 + step)))
    average(list(ema_model.parameters()), list(network.parameters()), None)


def split_decoder_parameters(decoder: nn.Module) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
    """A small decoder's hidden kernels, for Muon, and its other parameters."""
    hidden_kernels = [p for p in decoder.parameters() if p.ndim > 1][1:-1]
    others = [p for p in decoder.parameters() if all(p is not kernel for kernel in hidden_kernels)]
    return hidden_kernels, others
