"""Short runs of a tiny network, and readers of what they write."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from layoutdiff.autoencoder import LatentAutoencoder
from layoutdiff.checkpoints import read_model
from layoutdiff.checkpoints.directory import write_model_directory
from layoutdiff.checkpoints.synthetic import create_synthetic_weights
from tests.helpers import create_tiny_config
from train import loop
from train.config.arguments import parse_arguments
from train.run.checkpoint import load_checkpoint

FAST = ["precision=float32", "sample_every=0"]
TINY = ["architecture.multipliers=1", "architecture.side=8", "architecture.fusion_layers=1"]


def make_config(data="d", out="o", *overrides, preset="debug"):
    return parse_arguments([preset, f"data={data}", f"out={out}", *overrides])


def train(data, out, *overrides, preset="debug"):
    """The `debug` preset on a still smaller network, unless `init` gives one."""
    has_network = preset != "debug" or any(override.startswith("init=") for override in overrides)
    loop.train(make_config(data, out, *FAST, *([] if has_network else TINY), *overrides, preset=preset))


def read_curve(directory, tag="loss/training"):
    return [point.value for point in EventAccumulator(str(directory / "tensorboard")).Reload().Scalars(tag)]


def read_weights(directory):
    tensors = read_model(directory)[1]
    return torch.cat([tensors[name].flatten() for name in sorted(tensors)])


def read_step(directory):
    return load_checkpoint(directory)["step"]


def write_latent_model(directory, architecture=None, **fields):
    """A tiny model of the starter's kind."""
    shape = {"side": 8, "multipliers": (1,), "fusion_layers": 1} | (architecture or {})
    config = create_tiny_config(latent=True, learned_variance=False, **shape)
    config = replace(config, **{"prediction": "velocity", "decoder": None} | fields)
    write_model_directory(directory, config, create_synthetic_weights(config))
    return directory


def mock_autoencoder(monkeypatch):
    """Replace the encoder with average pooling. Returns the list of its inputs."""
    inputs = []

    def encode_posterior(self, x):
        inputs.append(x)
        mean = F.avg_pool2d(x, 8)[:, [0, 1, 2, 0]]
        return mean, torch.full_like(mean, 0.25)

    monkeypatch.setattr(LatentAutoencoder, "encode_posterior", encode_posterior)
    monkeypatch.setattr(LatentAutoencoder, "try_load", lambda self, progress=None: False)
    return inputs


def zero_bytes(path, offset=None, count=4096):
    """Overwrite part of a file, by default in its middle."""
    content = bytearray(path.read_bytes())
    start = len(content) // 2 if offset is None else offset % len(content)
    content[start : start + count] = bytes(len(content[start : start + count]))
    path.write_bytes(content)
