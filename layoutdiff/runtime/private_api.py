"""Every use of torch's private API. Each is probed once, and has a public fallback."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

type Convolution = Callable[[Tensor], Tensor]

ONES = [1, 1]
TRANSPOSED_GEOMETRY = (ONES, [0, 0], [2, 2], ONES, 1)  # padding, output padding, stride, dilation, groups
NO_ACTIVATION: tuple[str, list[float], str] = ("none", [], "")


def _probe(check: Callable[[], object]) -> bool:
    """Whether `check` runs and returns a true value."""
    try:
        return bool(check())
    except (AttributeError, TypeError, RuntimeError):  # removed, renamed, or with another signature
        return False


@cache
def has_cpu_bfloat16() -> bool:
    return _probe(lambda: torch.cpu._is_avx512_bf16_supported())


@cache
def _has_foreach(method: str) -> bool:
    return _probe(lambda: getattr(torch, f"_foreach_{method}")([torch.zeros(1)], [torch.ones(1)]) or True)


def update_tensors(
    method: str, targets: Sequence[Tensor], operands: Sequence[Tensor] | Tensor | float, **options: Any
) -> None:
    """An in-place `method`, such as "mul_", on every target, in few kernel launches.

    `operands` is one operand per target, or one for all.
    """
    if targets and _has_foreach(method):
        getattr(torch, f"_foreach_{method}")(targets, operands, **options)
        return
    per_target = operands if isinstance(operands, Sequence) else [operands] * len(targets)
    for target, operand in zip(targets, per_target, strict=True):
        getattr(target, method)(operand, **options)


@cache
def _has_version_counter() -> bool:
    return _probe(lambda: isinstance(nn.Parameter(torch.zeros(1))._version, int))


def get_version(tensor: Tensor) -> object:
    """A value that differs after any in-place change. The fallback differs on every call."""
    is_counted = _has_version_counter() and not tensor.is_inference()
    return (tensor.data_ptr(), tensor._version) if is_counted else object()


def get_hook_registries(module: nn.Module) -> list[dict[Any, Any]]:
    """The dictionaries in which a module keeps its hooks; none, if torch has renamed them."""
    return [value for name, value in vars(module).items() if "_hooks" in name and isinstance(value, dict)]


def create_convolution(kernel: Tensor, bias: Tensor | None, padding: list[int]) -> Convolution:
    """A convolution of stride 1 with constant weights, for inference."""
    if can_pack(kernel):
        return _PackedConvolution("convolution", kernel, bias, (padding, ONES, ONES, 1))
    return partial(F.conv2d, weight=kernel, bias=bias, padding=padding)


def create_transposed_convolution(kernel: Tensor, bias: Tensor | None) -> Convolution:
    """A transposed convolution of stride 2 and padding 1 with constant weights, for inference."""
    if can_pack(kernel):
        return _PackedConvolution("convolution_transpose", kernel, bias, TRANSPOSED_GEOMETRY)
    return partial(F.conv_transpose2d, weight=kernel, bias=bias, stride=2, padding=1)


class _PackedConvolution:
    """Keeps its kernel in oneDNN's memory order. Reordering takes longer than convolving a small map."""

    def __init__(self, kind: str, kernel: Tensor, bias: Tensor | None, geometry: tuple[Any, ...]) -> None:
        self.kernel, self.bias, self.geometry = kernel, bias, geometry
        self.reorder = getattr(torch.ops.mkldnn, f"_reorder_{kind}_weight")
        self.convolve = getattr(torch.ops.mkldnn, f"_{kind}_pointwise")

    def __call__(self, x: Tensor) -> Tensor:
        if not (kernel := self.kernel).is_mkldnn:  # the best order depends on the input's shape
            kernel = self.kernel = self.reorder(kernel, *self.geometry, x.shape)
        return self.convolve(x, kernel, self.bias, *self.geometry, *NO_ACTIVATION)


def can_pack(kernel: Tensor) -> bool:
    is_native = kernel.dtype == torch.float32 or (kernel.dtype == torch.bfloat16 and has_cpu_bfloat16())
    return kernel.device.type == "cpu" and is_native and _has_packed_convolutions()


@cache
@torch.autocast("cpu", enabled=False)
def _has_packed_convolutions() -> bool:
    x = torch.arange(32.0, device="cpu", dtype=torch.float32).view(1, 2, 4, 4)
    kernel = torch.cat([x, -x])

    def matches_public_operations() -> bool:
        direct = _PackedConvolution("convolution", kernel, None, (ONES, ONES, ONES, 1))
        transposed = _PackedConvolution("convolution_transpose", kernel, None, TRANSPOSED_GEOMETRY)
        return direct(x).allclose(F.conv2d(x, kernel, padding=1)) and transposed(x).allclose(
            F.conv_transpose2d(x, kernel, stride=2, padding=1)
        )

    return _probe(matches_public_operations)
