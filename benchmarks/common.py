"""Timing, and the layout that the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable

from layoutdiff import Layout

SCENE = Layout(
    [
        {"label": "sky", "box": [0, 0, 1, 0.5]},
        {"label": "grass", "box": [0, 0.5, 1, 1]},
        {"label": "zebra", "box": [0.2, 0.3, 0.8, 0.9]},
    ]
)


def measure_seconds(work: Callable[[], object]) -> float:
    import torch  # not before `configure_process`

    synchronize = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    synchronize()
    start = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - start


def print_time(label: str, seconds: float, remark: str = "") -> None:
    print(f"{label:<52}{seconds:7.2f} s{remark}", flush=True)


def time_module(label: str, *argv: object) -> None:
    """Time `python -m ...` from start to exit. Its CPU time changes less on a busy machine."""
    before = os.times()
    process = subprocess.run([sys.executable, "-m", *map(str, argv)], capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{label} failed:\n{process.stderr}")
    _, _, user, system, elapsed = (now - then for now, then in zip(os.times(), before, strict=True))
    print_time(label, elapsed, f"  (CPU {user + system:.2f} s)")
