"""Measurements on images that a run has not trained on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator

from layoutdiff.autoencoder.small_decoder import SmallDecoder
from layoutdiff.checkpoints import read_model
from layoutdiff.checkpoints.networks import build_networks
from layoutdiff.checkpoints.weights import DECODER, NETWORK, select_tensors
from layoutdiff.data import LayoutDataset
from layoutdiff.runtime import hardware
from layoutdiff.runtime.optimization import optimize_for_inference
from train.config.stored import read_stored_config
from train.data.encoding import TargetEncoder, create_loader
from train.data.examples import Examples, normalize_pixels
from train.data.loader import Loader
from train.losses.objective import Objective
from train.trainer import Trainer

BATCH_SIZE = 16
DECODER_CHECK_IMAGES, MAX_DECODER_ERROR_RATIO = 4, 2.5  # of mean squared errors: 4 dB
PLAIN_SETTINGS: dict[str, Any] = {
    "views": 1,
    **dict.fromkeys(["zoom_views", "balance", "condition_dropout", "alignment"], 0),
    **dict.fromkeys(["distillation_steps", "decoder_steps"], 0),
    **dict.fromkeys(["subject_weighting", "augment_layouts"], False),
}


def create_validation_loader(
    dataset: LayoutDataset, encoder: TargetEncoder, accelerator: Accelerator
) -> Loader:
    """Whole images with their exact layouts. The noise depends only on the run's seed."""
    config = replace(encoder.config, **PLAIN_SETTINGS)
    return create_loader(Examples(dataset, encoder.model_config, config), encoder, accelerator)


@torch.no_grad()
def is_decoder_accurate(trainer: Trainer, validation_loader: Loader) -> bool:
    """Whether the init model's decoder reconstructs this run's images nearly as well as the autoencoder."""
    device = trainer.accelerator.device
    autoencoder, examples = trainer.encoder.autoencoder, validation_loader.examples
    if not autoencoder.try_load():  # then there is no better decoder
        return True
    decoder = SmallDecoder(trainer.model_config.decoder).to(device)
    decoder.load_state_dict(dict(select_tensors(trainer.frozen_tensors, DECODER)))
    items = range(min(len(examples), DECODER_CHECK_IMAGES))
    pixels = normalize_pixels(torch.stack(list(map(examples.load_pixels, items)))).to(device)
    latents = autoencoder.encode(pixels)
    error, reference = (
        F.mse_loss(decode(latents).clamp(-1, 1), pixels) for decode in (decoder, autoencoder.decode)
    )
    return bool(error <= MAX_DECODER_ERROR_RATIO * reference)


@torch.no_grad()
def compute_image_losses(directory: Path, dataset: LayoutDataset, repeats: int) -> np.ndarray:
    """For a run's model, each image's mean loss over `repeats` noise levels. In float32, to compare runs."""
    config, device = read_stored_config(directory), hardware.choose_device()
    model_config, tensors = read_model(directory)
    network = optimize_for_inference(build_networks(model_config, tensors, device, torch.float32)[NETWORK])
    encoder = TargetEncoder(config, model_config, device, hardware.choose_dtype(device))
    objective = Objective(config, model_config, encoder.feature_extractor)
    loader = create_validation_loader(dataset, encoder, Accelerator(cpu=device.type == "cpu"))

    indices = range(repeats * len(dataset))
    batches = loader.load_batches(indices[start : start + BATCH_SIZE] for start in indices[::BATCH_SIZE])
    encoded = (encoder.encode_batch(batch, with_features=False) for batch in batches)
    losses = torch.cat([objective.compute_validation_losses(network, batch) for batch in encoded])
    return np.bincount(list(map(loader.examples.get_item, indices)), losses.cpu().numpy()) / repeats
