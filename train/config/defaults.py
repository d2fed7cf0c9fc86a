"""Defaults that depend on the network, or on the run being resumed. They never replace an explicit key."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from layoutdiff.config import Architecture
from train.config.presets import NETWORKS, PAPER_PRESETS
from train.config.schema import TrainConfig

DERIVED_KEYS = ("optimizer", "learning_rate", "sample_posterior", "protocol")  # from the network or the data
# A resumed run keeps these if the command omits them: either their defaults depend on more than the
# preset's name, or the saved model would lose something.
INHERITED_KEYS = (*DERIVED_KEYS, "init", "batch_size", "classes", "guide", "offer", "save_precision")


def find_paper_preset(architecture: Architecture, config: TrainConfig) -> TrainConfig | None:
    """The preset in which the paper trains a network of this shape, if any."""

    def get_shape(a: Architecture) -> tuple[Any, ...]:
        return a.side, a.channels, a.width, a.multipliers

    def get_rank(preset: TrainConfig) -> tuple[bool, bool]:
        """COCO's and Visual Genome's presets share shapes. Prefer the one in use, then compare slots."""
        is_in_use = (preset.network, preset.learning_rate) == (config.network, config.learning_rate)
        return is_in_use, NETWORKS[preset.network].architecture.max_objects == architecture.max_objects

    shape = get_shape(architecture)
    presets = [p for p in PAPER_PRESETS.values() if get_shape(NETWORKS[p.network].architecture) == shape]
    return max(presets, key=get_rank, default=None)


def adapt_optimizer(
    config: TrainConfig, paper_preset: TrainConfig | None, init_config: TrainConfig | None
) -> TrainConfig:
    """The presets for small networks use Muon at rates far above those that large ones were trained with."""
    if paper_preset:
        return _copy_defaults(config, paper_preset, ["optimizer", "learning_rate", "sample_posterior"])
    if init_config and init_config.optimizer == "adamw" and init_config.learning_rate < config.learning_rate:
        return _copy_defaults(config, init_config, ["optimizer", "learning_rate"])
    return config


def scale_phases(config: TrainConfig, preset: TrainConfig) -> TrainConfig:
    """The later phases keep the preset's proportions, so that `steps` alone shortens a whole run."""
    keys = {"distillation_steps", "decoder_steps"} - config.explicit_keys
    lengths: dict[str, Any] = {
        key: math.ceil(getattr(preset, key) * config.steps / preset.steps) for key in keys
    }
    return replace(config, **lengths)


def inherit_settings(config: TrainConfig, stored: TrainConfig) -> TrainConfig:
    """`config` for resuming the run that `stored` describes."""
    given = {
        key: value for key, value in config.sampling.items() if f"sampling.{key}" in config.explicit_keys
    }
    config = replace(config, sampling=merge_sampling(stored.sampling, given))
    # `finetune` adds these inputs, but did not in release 0.1.0.
    inherited = {
        key for key in ("box_map", "inpainting") if f"architecture.{key}" not in config.explicit_keys
    }
    architecture = {key: value for key, value in config.architecture.items() if key not in inherited}
    architecture |= {key: value for key, value in stored.architecture.items() if key in inherited}
    config = replace(config, architecture=architecture)
    return _copy_defaults(config, stored, INHERITED_KEYS)


def merge_sampling(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A step count belongs to its sampler, so overriding the sampler discards it."""
    is_new_sampler = overrides.get("sampler", base.get("sampler")) != base.get("sampler")
    return {key: value for key, value in base.items() if key != "steps" or not is_new_sampler} | dict(
        overrides
    )


def _copy_defaults(config: TrainConfig, source: TrainConfig, keys: Iterable[str]) -> TrainConfig:
    return replace(config, **{key: getattr(source, key) for key in keys if key not in config.explicit_keys})
