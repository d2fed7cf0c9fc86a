"""Repeated evaluation of a network, as fast as each device allows."""

import threading

import torch
from torch import Tensor

from layoutdiff.model import Condition, LayoutDiffusionUNet
from layoutdiff.runtime.graphs import CapturedGraph
from layoutdiff.runtime.kernels import can_run_kernels, create_verified_network
from layoutdiff.runtime.nested import map_tensors
from layoutdiff.runtime.optimization import optimize_for_inference
from layoutdiff.runtime.private_api import get_version

MAX_CPU_BATCHED_SIDE = 32  # on a CPU, batching larger maps gains no speed and costs memory
MIN_KERNEL_MAP_ELEMENTS = 2**21  # a smaller batch would save less time than Triton takes to start


class Runner:
    """Evaluates an optimised copy of `network`, which it rebuilds when the weights change."""

    optimized_model: LayoutDiffusionUNet

    def __init__(self, network: LayoutDiffusionUNet) -> None:
        self.network = network
        self._versions: list[object] = []

    @torch.no_grad()
    def compute_condition(self, *inputs: Tensor | None) -> Condition:
        """Takes the arguments of the network's `compute_condition`, on any device."""
        versions = [get_version(parameter) for parameter in self.network.parameters()]
        if versions != self._versions:
            self._rebuild()
            self._versions = versions
        device = self.network.stem.weight.device
        return self.optimized_model.compute_condition(*map_tensors(lambda tensor: tensor.to(device), inputs))

    @torch.no_grad()
    def __call__(self, x: Tensor, t: Tensor, condition: Condition) -> Tensor:
        if x.device.type == "cpu" and x.shape[-1] > MAX_CPU_BATCHED_SIDE:
            return torch.cat([self._predict_row(index, x, t, condition) for index in range(len(x))])
        return self.optimized_model.predict(x, t, condition)

    def _predict_row(self, index: int, *args: Tensor | Condition) -> Tensor:
        return self.optimized_model.predict(*map_tensors(lambda tensor: tensor[index : index + 1], args))

    def _rebuild(self) -> None:
        self.optimized_model = optimize_for_inference(self.network)


class CudaGraphRunner(Runner):
    """Keeps one CUDA graph per input shape."""

    def __init__(self, network: LayoutDiffusionUNet) -> None:
        super().__init__(network)
        self._lock = threading.Lock()  # the graphs share their memory

    @torch.no_grad()
    def __call__(self, x: Tensor, t: Tensor, condition: Condition) -> Tensor:
        with self._lock:
            if x.shape not in self.graphs:
                self.graphs[x.shape] = self._create_graph(x, t, condition)
            graph = self.graphs[x.shape]
            is_copied = self._copied_conditions.get(x.shape) is condition  # it has dozens of tensors
            output = graph(x, t) if is_copied else graph(x, t, condition)
            if graph.graph is not None:
                self._copied_conditions[x.shape] = condition
            return output

    def _create_graph(self, x: Tensor, t: Tensor, condition: Condition) -> CapturedGraph:
        network, stem = self.optimized_model, self.network.stem.weight
        if x[:, 0].numel() * len(stem) >= MIN_KERNEL_MAP_ELEMENTS and can_run_kernels(x.device, stem.dtype):
            with torch.cuda.device(x.device):  # Triton launches on the current one
                network = create_verified_network(network, x, t, condition)
            torch.cuda.empty_cache()  # the graph's stream could not reuse the verification's memory
        return CapturedGraph(network.predict, x.device, warmup_calls=1, pool=self._pool)

    def _rebuild(self) -> None:
        with self._lock:
            super()._rebuild()
            self.graphs: dict[torch.Size, CapturedGraph] = {}
            self._copied_conditions: dict[torch.Size, Condition] = {}
            self._pool = torch.cuda.graph_pool_handle()


def create_runner(network: LayoutDiffusionUNet) -> Runner:
    return CudaGraphRunner(network) if network.stem.weight.device.type == "cuda" else Runner(network)
