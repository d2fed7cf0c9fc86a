"""A run's progress bar, curves, validation loss and sample grids."""

from collections import deque
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from layoutdiff.autoencoder import tensor_to_images
from layoutdiff.io.png import save_png
from layoutdiff.layout.drawing import draw_layout, make_image_grid
from layoutdiff.pipeline import LayoutDiffusionPipeline
from train.data.loader import Loader
from train.optimizers import compute_learning_rate
from train.run.events import EventWriter
from train.trainer import Trainer

GRID_COLUMNS, GRID_CELL_SIDE = 6, 256


class Monitor:
    def __init__(self, trainer: Trainer, validation_loader: Loader) -> None:
        self.trainer, self.validation_loader = trainer, validation_loader
        self.directory = Path(trainer.config.out)
        self.events = EventWriter(self.directory / "tensorboard", first_step=trainer.step + 1)
        self.progress_bar = tqdm(
            initial=trainer.step, total=trainer.config.total_steps, unit="step", smoothing=0.02, mininterval=1
        )
        self.recent_losses: deque[float] = deque(maxlen=50)
        self.postfix: dict[str, str] = {}

    def log_step(self, loss: float) -> None:
        step = self.trainer.step
        self.events.write_scalar("loss/training", loss, step)
        self.events.write_scalar("learning_rate", compute_learning_rate(self.trainer.config, step - 1), step)
        if self.trainer.phase != self.postfix.get("phase"):  # each has its own loss
            self.postfix["phase"] = str(self.trainer.phase)
            self.recent_losses.clear()
        self.recent_losses.append(loss)
        self.postfix["loss"] = f"{np.mean(self.recent_losses):.4f}"
        self.progress_bar.set_postfix(self.postfix, refresh=False)
        self.progress_bar.update()

    def log_validation_loss(self) -> None:
        loss = self.compute_validation_loss(self.trainer.ema_model)
        self.events.write_scalar("loss/validation", loss, self.trainer.step)
        self.postfix["validation"] = f"{loss:.4f}"

    def compute_validation_loss(self, network: nn.Module) -> float:
        """Always on the same examples and the same noise."""
        trainer, loader = self.trainer, self.validation_loader
        batches = loader.load_batches(trainer.split_micro_batches(range(len(loader.examples))))
        return (
            torch.cat([trainer.compute_validation_losses(network, batch) for batch in batches]).mean().item()
        )

    def log_samples(self) -> None:
        """A grid of validation layouts, their real images, and the EMA model's samples."""
        trainer, examples = self.trainer, self.validation_loader.examples
        model_config, tensors = trainer.get_model()
        pipe = LayoutDiffusionPipeline(model_config, tensors, "", trainer.accelerator.device, trainer.dtype)
        items = range(0, len(examples), max(len(examples) // GRID_COLUMNS, 1))[:GRID_COLUMNS]
        views, layouts = zip(*map(examples.choose_view, items), strict=True)
        *_, samples = pipe.sample(layouts, items, model_config.sampling)

        rows = [
            [draw_layout(layout, GRID_CELL_SIDE) for layout in layouts],
            list(map(examples.load_view, items, views)),
            tensor_to_images(trainer.encoder.autoencoder.preview(samples)),  # a preview needs no download
        ]
        grid = make_image_grid(rows, GRID_CELL_SIDE)
        save_png(grid, self.directory / "samples" / f"{trainer.step:07}.png")
        self.events.write_image("samples", grid, trainer.step)

    def close(self) -> None:
        self.progress_bar.close()
