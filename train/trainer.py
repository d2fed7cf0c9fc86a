"""The state of a run, and one step of it."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from layoutdiff.checkpoints.weights import DECODER, add_prefix
from layoutdiff.config import ModelConfig
from layoutdiff.errors import NumericalError
from layoutdiff.runtime.graphs import CapturedGraph
from layoutdiff.runtime.kernels import can_run_kernels
from layoutdiff.runtime.optimization import optimize_for_training
from train import decoder_trainer
from train.config import TrainConfig
from train.config.schema import Phase
from train.data.encoding import TargetEncoder
from train.data.examples import Batch, normalize_pixels
from train.initialization import GUIDANCE_EMBEDDING, Model
from train.losses.critic import OPTIMIZER_OPTIONS, Critic
from train.losses.features import AlignedNetwork, FeatureExtractor
from train.losses.objective import Objective
from train.optimizers import build_optimizers, compute_learning_rate, set_learning_rate, update_ema

DIVERGENCE_ADVICE = "Try a lower learning_rate in a new run; init=DIR starts it from this run's model"
MIN_LOSS_SCALE = 2.0**-14  # below it, non-finite float16 gradients are not mere overflow
DISTILLATION_EMA = 0.98
OPTIONAL_COMPONENTS = ("scaler", "decoder")  # a resumed run may have another precision, or add a decoder


class Trainer:
    def __init__(
        self, config: TrainConfig, model: Model, accelerator: Accelerator, dtype: torch.dtype
    ) -> None:
        self.config, self.accelerator, self.dtype, device = config, accelerator, dtype, accelerator.device
        self.model_config, self.frozen_tensors = model.config, model.frozen_tensors
        self.encoder = TargetEncoder(config, model.config, device, dtype)
        self.network = optimize_for_training(model.network.to(device))
        if not config.compile and can_run_kernels(device, dtype):
            from layoutdiff.runtime.kernels import training

            if training.verify_training_kernels(device, dtype):
                training.substitute_training_kernels(self.network)
        self.ema_model = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.teacher = copy.deepcopy(self.ema_model) if config.distillation_steps else None
        self.optimizers = build_optimizers(self.network, config, dtype)
        self.aligned_network = None
        if config.alignment:
            architecture = model.config.architecture
            self.aligned_network = AlignedNetwork(self.network, architecture, config.projector).to(device)
            self.optimizers[0].add_param_group({"params": self.aligned_network.projector.parameters()})
        self.critic = Critic(model.config.vocabulary).to(device) if config.critic else None
        if self.critic:
            self.optimizers[0].add_param_group({"params": self.critic.parameters(), **OPTIMIZER_OPTIONS})
        self.decoder_trainer = None
        if config.decoder_steps:
            self.decoder_trainer = decoder_trainer.DecoderTrainer(config, model, device, dtype)

        self.parallel_network = accelerator.prepare(self.aligned_network or self.network)
        self.scaler = accelerator.scaler or torch.amp.GradScaler("cpu", enabled=False)
        if config.compile:
            self.parallel_network.compile(dynamic=False)
        extractor = FeatureExtractor(device, dtype, config.compile)
        teacher = accelerator.autocast()(self.teacher) if self.teacher else None
        self.objective = Objective(
            config, model.config, extractor, self.aligned_network, teacher, self.critic
        )

        self.step = 0
        self.is_consistent = True  # False during an update, when the state is neither step's
        self.learning_rate = torch.zeros((), device=device)  # a tensor, so that a CUDA graph sees it change
        self.phase: Phase | None = None  # of the last step that this process began

    def train_step(self, micro_batches: Sequence[Batch]) -> float:
        """One update from this process's share of a batch. Returns the whole batch's mean loss."""
        if (phase := self.config.get_phase(self.step)) != self.phase:
            self._enter_phase(phase)
        torch.manual_seed(hash((self.config.seed, self.step, self.accelerator.process_index)))  # for dropout
        loss, gradient_norm = self.accelerator.reduce(self.compute_gradients(micro_batches), "mean").tolist()
        has_overflow = not math.isfinite(gradient_norm)
        is_scaled = self.scaler.is_enabled() and phase != "decoder"
        can_rescale = is_scaled and self.scaler.get_scale() > MIN_LOSS_SCALE
        if not math.isfinite(loss) or (has_overflow and not can_rescale):
            raise NumericalError(
                f"the loss or its gradient is not finite at step {self.step + 1}. {DIVERGENCE_ADVICE}"
            )

        self.is_consistent = False
        # Not scaler.step, which leaves skipping to a fused optimizer. On MPS, AdamW has ignored that flag.
        if not has_overflow:
            self._update_weights(compute_learning_rate(self.config, self.step))
        if is_scaled:
            self.scaler.update()
        self.step += 1
        self.is_consistent = True
        return loss

    def _enter_phase(self, phase: Phase) -> None:
        self.phase, config, device = phase, self.config, self.accelerator.device
        if phase == "distillation" and self.step == config.steps and self.teacher:
            for network in (self.teacher, self.network):
                network.load_state_dict(self.ema_model.state_dict())

        self.compute_gradients: Callable[[Sequence[Batch]], Tensor] = self._compute_gradients
        self.step_optimizers: Callable[[], None] = self._step_optimizers
        if phase == "decoder":
            self.compute_gradients = self._compute_decoder_gradients
        elif self._can_capture_graphs():
            # Two graphs, so that the host can check the gradients before they reach the weights. Both
            # are captured in the same step, so the second reads the buffers that the first writes.
            self.compute_gradients = CapturedGraph(self._compute_gradients, device)
            self.step_optimizers = CapturedGraph(self._step_optimizers, device)

    def _can_capture_graphs(self) -> bool:
        config, accelerator = self.config, self.accelerator
        is_one_pass = accelerator.num_processes == 1 and not config.micro_batch and not config.checkpointing
        is_supported = accelerator.device.type == "cuda" and is_one_pass and not self.scaler.is_enabled()
        return is_supported and (config.cuda_graphs or config.compile)

    def _compute_gradients(self, micro_batches: Sequence[Batch]) -> Tensor:
        """Leave the clipped gradients in the parameters. Returns [mean loss, gradient norm]."""
        accelerator, example_count = self.accelerator, sum(len(batch.x) for batch in micro_batches)
        phase = self.config.get_phase(self.step)
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        mean_loss = torch.zeros((), device=accelerator.device)
        for batch in micro_batches:
            with nullcontext() if batch is micro_batches[-1] else accelerator.no_sync(self.parallel_network):
                encoded = self.encoder.encode_batch(batch, with_features=bool(self.config.alignment))
                loss = self.objective.compute_training_loss(self.parallel_network, encoded, phase)
                loss = loss * (len(batch.x) / example_count)
                self.scaler.scale(loss).backward()
            mean_loss += loss.detach()

        critic_gradients = (
            [p.grad for p in self.critic.parameters() if p.grad is not None] if self.critic else []
        )
        for gradient in critic_gradients:  # which are outside the distributed network
            gradient.copy_(accelerator.reduce(gradient, "mean"))
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        parameters = list(self.parallel_network.parameters())
        gradient_norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        if self.config.max_gradient_norm < math.inf:
            nn.utils.clip_grads_with_norm_(parameters, self.config.max_gradient_norm, gradient_norm)
        if critic_gradients:  # they are not clipped, but their overflow must skip the step too
            gradient_norm = gradient_norm + nn.utils.get_total_norm(critic_gradients)
        return torch.stack([mean_loss, gradient_norm])

    def _compute_decoder_gradients(self, micro_batches: Sequence[Batch]) -> Tensor:
        assert self.decoder_trainer
        batch = self.encoder.encode_batch(micro_batches[0], with_features=False)
        progress = (self.step - self.config.decoder_start) / self.config.decoder_steps
        return self.decoder_trainer.compute_gradients(batch.x, normalize_pixels(batch.pixels), progress)

    def _update_weights(self, learning_rate: float) -> None:
        config = self.config
        if self.phase == "decoder" and self.decoder_trainer:
            step = self.step - config.decoder_start
            return self.decoder_trainer.update_weights(learning_rate, step, step / config.decoder_steps)
        self.learning_rate.fill_(learning_rate)
        self.step_optimizers()
        decay, start = (DISTILLATION_EMA, config.steps) if self.phase == "distillation" else (config.ema, 0)
        return update_ema(self.ema_model, self.network, decay, self.step - start)

    def _step_optimizers(self) -> None:
        set_learning_rate(self.optimizers, self.learning_rate)
        for optimizer in self.optimizers:
            optimizer.step()

    @torch.no_grad()
    def compute_validation_losses(self, network: nn.Module, batch: Batch) -> Tensor:
        batch = self.encoder.encode_batch(batch, with_features=False)
        return self.objective.compute_validation_losses(self.accelerator.autocast()(network), batch)

    def get_index_ranges(self, step: int) -> list[range]:
        """The example indices of each of this process's micro-batches in `step`."""
        config, start = self.config, step * self.config.batch_size
        if config.get_phase(step) == "decoder":  # which is not distributed
            return [range(start, start + min(config.batch_size, decoder_trainer.MAX_BATCH_SIZE))]
        size = config.batch_size // self.accelerator.num_processes
        start += self.accelerator.process_index * size
        return self.split_micro_batches(range(start, start + size))

    def split_micro_batches(self, indices: range) -> list[range]:
        size = self.config.micro_batch or self.config.batch_size // self.accelerator.num_processes
        return [indices[start : start + size] for start in range(0, len(indices), size)]

    def remove_decoder(self) -> None:
        self.model_config = replace(self.model_config, decoder=None)
        self.frozen_tensors = {
            name: t for name, t in self.frozen_tensors.items() if not name.startswith(DECODER)
        }

    def has_finite_weights(self) -> bool:
        return all(p.isfinite().all() for p in (*self.network.parameters(), *self.ema_model.parameters()))

    def get_model(self) -> tuple[ModelConfig, dict[str, Tensor]]:
        """The model as it is saved: the EMA weights, with its guide and decoder.

        Distillation and the decoder count only once their phases are complete.
        """
        config, model_config, tensors = self.config, self.model_config, self.ema_model.state_dict()
        if self.teacher and self.step < config.decoder_start:
            tensors = self.teacher.state_dict() if self.step > config.steps else tensors
            del tensors[GUIDANCE_EMBEDDING]
            architecture = replace(model_config.architecture, guidance_input=False)
            model_config = replace(model_config, architecture=architecture)
        tensors = tensors | self.frozen_tensors
        if self.decoder_trainer and self.step == config.total_steps:
            model_config = replace(model_config, decoder=self.decoder_trainer.architecture)
            tensors |= add_prefix(DECODER, self.decoder_trainer.ema_model.state_dict())
        return model_config, tensors

    def state_dict(self) -> dict[str, Any]:
        state = {name: component.state_dict() for name, component in self._get_components().items()}
        return state | {
            "step": self.step,
            "model": self.model_config.to_dict(),
            "frozen": self.frozen_tensors,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.step = state["step"]
        for name, component in self._get_components().items():
            if name not in OPTIONAL_COMPONENTS or name in state:
                component.load_state_dict(state[name])

    def _get_components(self) -> dict[str, Any]:
        """By their keys in a checkpoint."""
        components: dict[str, Any] = {"network": self.network, "average": self.ema_model}
        components |= {type(optimizer).__name__: optimizer for optimizer in self.optimizers}
        components |= {"projector": self.aligned_network.projector} if self.aligned_network else {}
        components |= {"scaler": self.scaler} if self.scaler.is_enabled() else {}
        optional = {"teacher": self.teacher, "critic": self.critic, "decoder": self.decoder_trainer}
        return components | {name: component for name, component in optional.items() if component}
