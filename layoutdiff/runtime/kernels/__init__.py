"""Triton kernels for a GPU. The submodules import Triton; this one does not.

Feature maps are channels-last, so a map is a matrix [P, K] for each image. Sums are in float32, and
their order does not depend on the batch. Sizes are run-time arguments, so all models share a few
compiled kernels, which Triton caches on disk.
"""

import logging
from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor

from layoutdiff.errors import NumericalError, get_first_line
from layoutdiff.model import Condition, LayoutDiffusionUNet
from layoutdiff.runtime.nested import map_tensors
from layoutdiff.runtime.optimization import copy_modules

MIN_CAPABILITY = (8, 0)  # Triton's
TOLERANCE = 8  # of the relative error, in units of the precision's epsilon; rounding accounts for about 2
LAUNCH_OPTIONS: dict[str, object] = {"enable_fp_fusion": True}  # Triton 3.9 warns unless it is explicit
SUMMATION_OPTIONS = LAUNCH_OPTIONS | {"num_warps": 2}  # a sum across more warps is slower on an H200


def can_run_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    """For half precision on NVIDIA's GPUs. torch includes Triton on Linux only."""
    return (
        device.type == "cuda"
        and torch.version.cuda is not None
        and dtype.itemsize == 2
        and torch.cuda.get_device_capability(device) >= MIN_CAPABILITY
        and find_spec("triton") is not None
    )


def verify_kernels(activity: str, measure_error: Callable[[], float], max_error: float) -> bool:
    """Whether the kernels run, with a relative error of at most `max_error`. If not, it logs the reason.

    They are compiled on the user's machine, for a GPU that no test may have seen, and Triton needs a C
    compiler, which slim images lack.
    """
    try:
        if not (error := measure_error()) <= max_error:
            raise NumericalError(f"their relative error is {error:.2g}")
    except Exception as reason:  # Triton's errors have no common base class
        logging.getLogger(__name__).warning(
            "%s without the Triton kernels: %s", activity, get_first_line(reason)
        )
        return False
    return True


def create_verified_network(
    network: LayoutDiffusionUNet, x: Tensor, t: Tensor, condition: Condition
) -> LayoutDiffusionUNet:
    """A copy with the kernels, if it reproduces the last row of this input; otherwise `network`."""
    candidate = copy_modules(network)
    expected = network.predict(*map_tensors(lambda tensor: tensor[-1:], (x, t, condition)))

    def measure_error() -> float:
        from layoutdiff.runtime.kernels.modules import substitute_kernels

        substitute_kernels(candidate)
        difference = candidate.predict(x, t, condition)[-1:] - expected
        return (difference.norm() / expected.norm().clamp(min=1e-12)).item()  # a new network predicts zero

    max_error = TOLERANCE * torch.finfo(network.stem.weight.dtype).eps
    return candidate if verify_kernels("Sampling", measure_error, max_error) else network
