"""Saving a run: first the checkpoint, then the model."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import send_to_device

from layoutdiff.checkpoints.directory import write_model_directory
from layoutdiff.checkpoints.quantization import quantize_weights
from layoutdiff.checkpoints.weights import DECODER, get_prefix
from layoutdiff.errors import NumericalError
from layoutdiff.runtime import hardware
from train.run.checkpoint import FORMAT_VERSION, save_checkpoint
from train.run.directory import Run
from train.run.signals import run_detached
from train.trainer import DIVERGENCE_ADVICE, Trainer


class Saver:
    def __init__(self, trainer: Trainer, run: Run) -> None:
        self.trainer, self.run, self.directory = trainer, run, Path(run.config.out)
        self.saved_step = self._attempted_step = trainer.step

    def save_resumed_run(self, stored_state: Mapping[str, Any]) -> None:
        """The command may have changed the guide or sampling, and a kill may have preceded the export."""
        model_config, tensors = self.trainer.model_config.to_dict(), self.trainer.frozen_tensors
        stored_tensors = stored_state.get("frozen", {})
        is_unchanged = stored_state.get("model") == model_config and all(
            torch.equal(tensor, stored_tensors[name]) for name, tensor in tensors.items()
        )
        if not is_unchanged or stored_state["format_version"] < FORMAT_VERSION:
            self.write_checkpoint()
        self.export_model()

    def save(self) -> None:
        """At most one attempt per step."""
        if self.trainer.step == self._attempted_step:
            return
        self._attempted_step = self.trainer.step
        # A step's loss precedes its update, so a finite loss does not imply finite weights.
        if not self.trainer.has_finite_weights():
            raise NumericalError(
                f"the weights are not finite after step {self.trainer.step}. {DIVERGENCE_ADVICE}"
            )
        self.write_checkpoint()
        self.export_model()

    def write_checkpoint(self) -> None:
        state = self.trainer.state_dict() | {"run": self.run.to_dict()}
        if torch.distributed.is_torchelastic_launched():
            run_detached(partial(save_checkpoint, self.directory, send_to_device(state, "cpu")))
        else:
            save_checkpoint(self.directory, state)
        self.saved_step = self.trainer.step

    def export_model(self) -> None:
        model_config, tensors = self.trainer.get_model()
        is_quantized = (precision := self.run.config.save_precision) == "int8"
        dtype = torch.float16 if is_quantized else hardware.DTYPES[precision]
        tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
        if is_quantized:  # but not the decoder, whose rounding errors would be visible
            tensors |= quantize_weights(
                {name: t for name, t in tensors.items() if get_prefix(name) != DECODER}
            )
        write_model_directory(self.directory, model_config, tensors)
