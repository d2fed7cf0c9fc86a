"""CUDA graph capture, for sampling and training.

A small network's step is over a thousand short kernels, which Python takes longer to launch than the
GPU takes to run.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from layoutdiff.runtime.nested import list_tensors, map_tensors
from layoutdiff.runtime.private_api import update_tensors


class CapturedGraph:
    """Calls `function` eagerly `warmup_calls` times, captures it on the next call, and then replays it.

    Every call executes `function` exactly once, so it may have side effects on device memory. Its
    arguments are nested tensors of fixed shapes, on any device. Anything else that changes between
    calls must reach it through tensors that keep their addresses. Calls must not overlap, and graphs
    that share a memory `pool` must not overlap with each other.
    """

    def __init__(
        self, function: Callable[..., Any], device: torch.device, warmup_calls: int = 3, pool: Any = None
    ) -> None:
        self.function, self.device, self.pool = function, device, pool
        self.remaining_warmup_calls = warmup_calls
        self.stream = torch.cuda.Stream(device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *args: Any) -> Any:
        """After the capture, trailing arguments may be omitted. They keep their previous values."""
        with torch.cuda.device(self.device):
            if self.remaining_warmup_calls:
                return self._warm_up(args)
            if self.graph is None:
                self.graph = self._capture(args)
            sources = list_tensors(args)
            targets = list_tensors(self._static_args[: len(args)])
            actual, expected = ([tensor.shape for tensor in tensors] for tensors in (sources, targets))
            if actual != expected:  # a copy broadcasts
                raise ValueError(f"the graph was captured for shapes {expected}, not {actual}")
            update_tensors("copy_", targets, sources, non_blocking=True)
            self.graph.replay()
            return map_tensors(Tensor.clone, self._output)

    def _warm_up(self, args: tuple[Any, ...]) -> Any:
        """Compilation, kernel tuning and lazy allocation cannot be captured, and need the capture stream."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.function(*map_tensors(lambda tensor: tensor.to(self.device), args))
        self.stream.synchronize()
        self.remaining_warmup_calls -= 1
        return output

    def _capture(self, args: tuple[Any, ...]) -> torch.cuda.CUDAGraph:
        with torch.inference_mode(False):  # later calls may write to these outside inference mode
            self._static_args = map_tensors(lambda tensor: torch.empty_like(tensor, device=self.device), args)
        graph = torch.cuda.CUDAGraph()
        # The default mode forbids CUDA calls from other threads, such as a data loader's pinning.
        with torch.cuda.graph(graph, pool=self.pool, stream=self.stream, capture_error_mode="thread_local"):
            self._output = self.function(*self._static_args)
        return graph
