"""The device and precision that suit this machine."""

import torch

from layoutdiff.errors import InputError, get_first_line, make_unknown_name_error
from layoutdiff.runtime.private_api import has_cpu_bfloat16

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def choose_device(device: str | torch.device | None = None) -> torch.device:
    if device is None:
        mps = torch.backends.mps.is_available()
        device = "cuda" if torch.cuda.is_available() else "mps" if mps else "cpu"
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot use device={str(device)!r}: {get_first_line(error)}") from None
    return torch.device(device)


def choose_dtype(device: torch.device, dtype: str | torch.dtype | None = None) -> torch.dtype:
    """Half precision where the hardware computes in it. Emulated, it is slower than float32."""
    if isinstance(dtype, str):
        if dtype not in DTYPES:
            raise make_unknown_name_error("precision", dtype, DTYPES)
        return DTYPES[dtype]
    if dtype is not None:
        return dtype
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "mps":
        return torch.float16
    return torch.bfloat16 if has_cpu_bfloat16() else torch.float32
