"""Training images per second against the baseline, on the same network and batch."""

import argparse
import copy
import gc
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from benchmarks.baseline import Baseline
from benchmarks.common import SCENE, measure_seconds
from layoutdiff.layout.class_names import COCO_STUFF
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.model import layout_tensors
from layoutdiff.runtime import hardware
from layoutdiff.runtime.process import configure_allocator
from train.config import TrainConfig
from train.config.presets import PAPER_PRESETS, PRESETS
from train.data.examples import Batch
from train.initialization import Model, create_model, load_base_model
from train.loop import create_accelerator
from train.losses.denoising import compute_noise_loss, compute_velocity_loss
from train.trainer import Trainer

WARMUP_STEPS = 4  # the last one captures the CUDA graphs

type Step = Callable[[], object]


def create_baseline_step(config: TrainConfig, model: Model, batch: Batch) -> Step:
    """Eager float32 on a CPU. On a GPU, float16 weights with float32 masters."""
    device = hardware.choose_device()
    masters = Baseline(model.network).to(device)
    working = masters if device.type == "cpu" else copy.deepcopy(masters).half()
    ema_parameters = [p.detach().clone() for p in masters.parameters()]
    optimizer = torch.optim.AdamW(masters.parameters(), config.learning_rate, weight_decay=0)
    x, classes, boxes, u, noise = (tensor.to(device) for tensor in batch[:5])
    compute_loss = compute_noise_loss if model.config.prediction == "noise" else compute_velocity_loss

    def step() -> None:
        predict = partial(working, classes=classes, boxes=boxes)
        compute_loss(predict, x, noise, u).errors.mean().backward()
        pairs = (
            [] if working is masters else list(zip(masters.parameters(), working.parameters(), strict=True))
        )
        for master, p in pairs:
            master.grad, p.grad = p.grad.float(), None  # type: ignore[union-attr]
        optimizer.step()
        optimizer.zero_grad()
        for master, p in pairs:
            p.data.copy_(master.data)
        for ema, p in zip(ema_parameters, masters.parameters(), strict=True):
            ema.mul_(config.ema).add_(p.data, alpha=1 - config.ema)

    return step


def create_trainer_step(config: TrainConfig, model: Model, batch: Batch) -> Step:
    configure_allocator()  # irreversible, so the baseline has to run first
    accelerator, dtype = create_accelerator(config)
    batch = Batch(*(tensor.to(accelerator.device) for tensor in batch))  # as the baseline's is
    return partial(Trainer(config, model, accelerator, dtype).train_step, [batch])


def create_random_model(config: TrainConfig) -> Model:
    """On the device, which is faster. No layer stays zero, since a GPU multiplies zeros faster."""
    with hardware.choose_device(), torch.no_grad():
        model = create_model(config, load_base_model(config), Vocabulary(COCO_STUFF))
        for parameter in model.network.parameters():
            if parameter.ndim > 1 and not parameter.any():
                parameter.normal_(std=0.1 * parameter[0].numel() ** -0.5)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="coco-128-small", choices=[*PAPER_PRESETS, "small"])
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--steps", type=int, default=3, help="to time, after the warm-up")
    parser.add_argument("--compile", action="store_true", help="run the trainer with compile=true")
    parser.add_argument("--no-autotune", action="store_true", help="skip the trainer's cuDNN benchmarking")
    args = parser.parse_args()
    preset, size = (
        replace(PRESETS[args.preset], optimizer="adamw", sample_posterior=False, cuda_graphs=False),
        args.batch,
    )
    cases = {
        "baseline": (create_baseline_step, preset),
        "trainer": (create_trainer_step, replace(preset, compile=args.compile)),  # as with several GPUs
    }
    if torch.cuda.is_available() and not args.compile:
        cases["trainer with cuda_graphs=true"] = create_trainer_step, replace(preset, cuda_graphs=True)

    rates = []
    for name, (create_step, config) in cases.items():
        torch.backends.cudnn.benchmark = name != "baseline" and not args.no_autotune
        model = create_random_model(config)
        a = model.config.architecture
        x = torch.rand(size, a.channels, a.side, a.side) * 2 - 1
        batch = Batch(x, *layout_tensors([SCENE] * size, model.config), torch.rand(size), torch.randn_like(x))
        step = create_step(config, model, batch)
        seconds = [measure_seconds(step) for _ in range(WARMUP_STEPS + args.steps)]
        rates.append(size * args.steps / sum(seconds[WARMUP_STEPS:]))
        print(
            f"{args.preset}, batch {size}, {name}: {rates[-1]:.2f} images/s, {rates[-1] / rates[0]:.2f}×",
            flush=True,
        )
        del step, model
        gc.collect()  # a trainer refers to itself


if __name__ == "__main__":
    main()
