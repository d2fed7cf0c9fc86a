"""A run from start to finish: prepare or resume, then step and save."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from threading import Event

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from layoutdiff.errors import InputError, NumericalError, get_first_line
from layoutdiff.runtime import hardware
from train.config import TrainConfig
from train.data.encoding import create_loader
from train.data.examples import Batch, Examples
from train.data.loader import Loader
from train.data.splits import Splits
from train.run.checkpoint import STATE_FILE
from train.run.directory import claim_run_directory, write_manifest
from train.run.monitor import Monitor
from train.run.saver import Saver
from train.run.signals import catch_stop_signals
from train.startup import Startup, describe_run, prepare_run
from train.trainer import Trainer
from train.validation import create_validation_loader, is_decoder_accurate

MIXED_PRECISION = {torch.float32: "no", torch.bfloat16: "bf16", torch.float16: "fp16"}
COLLECTIVE_TIMEOUT = timedelta(hours=1)  # the other processes wait while the main one hashes the images
MAX_VALIDATION_LOSS = 4.0  # an untrained network has 1 to 2, so weights above this have diverged


def train(config: TrainConfig) -> None:
    accelerator, dtype = create_accelerator(config)
    is_main = accelerator.is_main_process
    with ExitStack() as stack:
        with accelerator.main_process_first():  # the others then find the index and the hashes in the cache
            if is_main:
                stack.enter_context(claim_run_directory(Path(config.out)))
            startup = prepare_run(config, verify_state=is_main)
        accelerator.print(describe_run(startup), flush=True)
        config, splits = startup.run.config, startup.splits
        trainer, saver = _create_trainer(startup, accelerator, dtype)
        del startup  # frees the stored state

        loader, validation_loader = _create_loaders(trainer, splits)
        is_inherited = trainer.model_config.decoder and not trainer.step and not config.decoder_steps
        if is_inherited and not is_decoder_accurate(trainer, validation_loader):
            trainer.remove_decoder()
            accelerator.print(
                "init's decoder does not suit these images; the model will use the autoencoder's"
            )
        monitor = stack.enter_context(closing(Monitor(trainer, validation_loader))) if is_main else None
        stop_event = stack.enter_context(catch_stop_signals())
        steps = range(trainer.step, config.total_steps)
        index_ranges = chain.from_iterable(map(trainer.get_index_ranges, steps))
        batches = stack.enter_context(closing(loader.load_batches(index_ranges, config.workers)))
        try:
            while trainer.step < config.total_steps and (batch := _load_step(trainer, batches, stop_event)):
                loss = trainer.train_step(batch)
                if monitor:
                    _finish_step(loss, saver, monitor, stop_event)
            if is_main:
                saver.save()  # if a signal stopped the run
        except BaseException as error:
            if monitor:
                _save_after_error(error, saver, monitor)
            raise
    accelerator.end_training()

    if trainer.step < config.total_steps:
        outcome = f"stopped and saved at step {trainer.step}" if trainer.step else "stopped before step 1"
        raise SystemExit(f"{outcome}; the same command resumes")
    accelerator.print(f"done. Try it: python app.py --model {config.out}")


def create_accelerator(config: TrainConfig) -> tuple[Accelerator, torch.dtype]:
    device = hardware.choose_device()
    dtype = hardware.choose_dtype(device, config.precision or None)
    handlers = [InitProcessGroupKwargs(timeout=COLLECTIVE_TIMEOUT)]
    is_cpu = device.type == "cpu"
    return Accelerator(cpu=is_cpu, mixed_precision=MIXED_PRECISION[dtype], kwargs_handlers=handlers), dtype


def _create_trainer(startup: Startup, accelerator: Accelerator, dtype: torch.dtype) -> tuple[Trainer, Saver]:
    config, state = startup.run.config, startup.state
    if config.batch_size % accelerator.num_processes:
        raise InputError(
            f"batch_size must be a multiple of the process count ({accelerator.num_processes}), "
            f"not {config.batch_size}"
        )
    trainer = Trainer(config, startup.model, accelerator, dtype)
    if state:
        try:
            trainer.load_state_dict(state)
        except (KeyError, ValueError, TypeError, RuntimeError) as error:
            path = Path(config.out, STATE_FILE)
            raise InputError(f"{path} belongs to a different run: {get_first_line(error)}") from None
        accelerator.print(f"resuming from step {trainer.step}", flush=True)
    steps = accelerator.gather(torch.tensor([trainer.step], device=accelerator.device))
    if steps.min() != steps.max():
        raise InputError(f"out={config.out} differs between machines; it must be on a shared disk")

    saver = Saver(trainer, startup.run)
    if accelerator.is_main_process:
        if state:
            saver.save_resumed_run(state)
        write_manifest(startup.run)
    return trainer, saver


def _create_loaders(trainer: Trainer, splits: Splits) -> tuple[Loader, Loader]:
    examples = Examples(splits.training, trainer.model_config, trainer.config)
    return (
        create_loader(examples, trainer.encoder, trainer.accelerator),
        create_validation_loader(splits.validation, trainer.encoder, trainer.accelerator),
    )


def _load_step(trainer: Trainer, batches: Iterator[Batch], stop_event: Event) -> list[Batch] | None:
    """The next step's micro-batches, or None if any process has a stop signal or cannot load its own."""
    micro_batches, accelerator = [], trainer.accelerator
    try:
        if not stop_event.is_set():
            micro_batches = list(islice(batches, len(trainer.get_index_ranges(trainer.step))))
    finally:  # a collective operation, so that all processes stop at the same step
        is_stopping = torch.tensor(float(not micro_batches or stop_event.is_set()), device=accelerator.device)
        stopping_count = accelerator.reduce(is_stopping, "sum").item()
    return None if stopping_count else micro_batches


def _finish_step(loss: float, saver: Saver, monitor: Monitor, stop_event: Event) -> None:
    config, step = saver.trainer.config, saver.trainer.step

    def is_due(interval: int) -> bool:
        return bool(interval) and (step % interval == 0 or step == config.total_steps)

    monitor.log_step(loss)
    if is_due(config.save_every):
        saver.save()
        monitor.log_validation_loss()
    if is_due(config.sample_every) and not stop_event.is_set():
        monitor.log_samples()


def _save_after_error(error: BaseException, saver: Saver, monitor: Monitor) -> None:
    """Save the state of the last finished step, unless it is half updated or has diverged."""
    trainer = saver.trainer
    try:
        is_good = trainer.is_consistent
        if is_good and isinstance(error, NumericalError):
            is_good = monitor.compute_validation_loss(trainer.network) < MAX_VALIDATION_LOSS
        if is_good:
            saver.save()
    except Exception as save_error:
        print(f"could not save step {trainer.step}: {get_first_line(save_error)}", file=sys.stderr)
    monitor.close()
    if saver.saved_step:
        print(f"the checkpoint in {trainer.config.out} is at step {saver.saved_step}", file=sys.stderr)
