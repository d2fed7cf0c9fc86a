"""Seconds per image against the baseline, with synthetic weights; also load time and peak memory."""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.baseline import Baseline
from benchmarks.common import SCENE, measure_seconds
from layoutdiff import Layout, LayoutDiffusionPipeline
from layoutdiff.checkpoints.directory import write_model_directory
from layoutdiff.checkpoints.synthetic import create_synthetic_weights
from layoutdiff.config import PAPER_ARCHITECTURES, PAPER_SAMPLING, ModelConfig, Sampling
from layoutdiff.layout.class_names import COCO_STUFF
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.model import layout_tensors
from layoutdiff.runtime import hardware
from layoutdiff.runtime.process import configure_allocator

GFLOP_PER_PASS = {"coco-128": 622, "coco-256": 2249, "coco-128-small": 160, "coco-256-small": 567}
ROW_NAMES = {
    "paper": "the paper's sampler",
    "default": "default sampler",
    "first": "default sampler, first call",
}


def measure_baseline(directory: Path, batch_size: int, steps: int) -> float:
    """Two separate passes per step, in float32 on a CPU and float16 on a GPU. Scaled to 25 steps."""
    device = hardware.choose_device()
    dtype = torch.float32 if device.type == "cpu" else torch.float16
    pipe = LayoutDiffusionPipeline.from_pretrained(directory, device, dtype)
    network, side = Baseline(pipe.model), pipe.config.architecture.side
    x = torch.randn(batch_size, 3, side, side, device=device)
    t = torch.full((batch_size,), 500.0, device=device)
    branches = [
        [tensor.to(device) for tensor in layout_tensors([layout] * batch_size, pipe.config)]
        for layout in (SCENE, Layout())
    ]
    network(x, t, *branches[0])
    elapsed = measure_seconds(lambda: [network(x, t, *branch).shape for branch in branches * steps])
    return elapsed * PAPER_SAMPLING.steps / steps


def measure_peak_gflops() -> float:
    """The CPU's best rate on a large 3×3 convolution, in its fastest precision."""
    dtype = hardware.choose_dtype(torch.device("cpu"))
    x, kernel = (
        torch.randn(shape, dtype=dtype).contiguous(memory_format=torch.channels_last)
        for shape in [(1, 256, 128, 128), (256, 256, 3, 3)]
    )
    best = min(measure_seconds(lambda: F.conv2d(x, kernel, padding=1)) for _ in range(30))
    return 2 * kernel.numel() * 128**2 / best / 1e9


def measure_pipeline(directory: Path, batch_size: int, steps: int | None = None) -> dict[str, float]:
    configure_allocator()  # as every entry point does
    pipes = []
    seconds = measure_seconds(lambda: pipes.append(LayoutDiffusionPipeline.from_pretrained(directory)))
    results = {"load": seconds}
    pipe = pipes[0]
    pipe.batch_size = batch_size

    def measure_batch(sampling: Sampling) -> float:
        return measure_seconds(lambda: list(pipe.generate([SCENE] * batch_size, range(batch_size), sampling)))

    if steps:
        measure_batch(PAPER_SAMPLING.override(steps=1))
        results["paper"] = measure_batch(PAPER_SAMPLING.override(steps=steps)) * PAPER_SAMPLING.steps / steps
    else:
        results["first"] = measure_batch(pipe.config.sampling)
        results["default"], results["paper"] = (
            measure_batch(pipe.config.sampling),
            measure_batch(PAPER_SAMPLING),
        )
    if pipe.device.type == "cuda":
        results["peak_gb"] = torch.cuda.max_memory_reserved() / 1e9
    elif pipe.device.type == "cpu" and (status := Path("/proc/self/status")).exists():
        results["peak_gb"] = int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
        results["gflops"] = measure_peak_gflops()
    return results


def run_in_new_process[T](function: Callable[..., T], *args: object) -> T:
    """So that the first image is cold, and the peak memory is the function's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def print_report(results: dict[str, float], baseline: float, gflop: float) -> None:
    print(f"  loading takes {results['load']:.1f} s")
    if "peak_gb" in results:
        print(f"  peak memory {results['peak_gb']:.2f} GB")
    roofline = gflop / results["gflops"] if "gflops" in results else None
    if roofline:
        print(f"  the roofline, one pass at the peak rate, is {roofline:.3f} s")
    rows = {"baseline": baseline} | {name: results[key] for key, name in ROW_NAMES.items() if key in results}
    for name, seconds in rows.items():
        ratio = f"   roofline ratio {seconds / roofline:.1f}" if roofline else ""
        print(f"  {name:<30}{seconds:8.2f} s{baseline / seconds:6.1f}×{ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="coco-128", choices=GFLOP_PER_PASS)
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--baseline-steps", type=int, default=25, help="time fewer steps, and scale up")
    parser.add_argument("--steps", type=int, help="the same for the paper's sampler; skip the default one")
    args = parser.parse_args()

    config = ModelConfig(PAPER_ARCHITECTURES[args.model], Vocabulary(COCO_STUFF))
    with tempfile.TemporaryDirectory() as temporary:
        write_model_directory(directory := Path(temporary), config, create_synthetic_weights(config))
        for batch_size in args.batch:
            results = run_in_new_process(measure_pipeline, directory, batch_size, args.steps)
            baseline = run_in_new_process(measure_baseline, directory, batch_size, args.baseline_steps)
            print(f"{args.model}, batch {batch_size}, on {hardware.choose_device()}")
            print(f"  the baseline is scaled from {args.baseline_steps} of its 25 steps")
            print_report(results, baseline, batch_size * GFLOP_PER_PASS[args.model])


if __name__ == "__main__":
    main()
