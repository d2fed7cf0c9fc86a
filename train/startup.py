"""From a config to all that a run starts with: its settings, data, model and stored state."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from layoutdiff.config import MAX_OBJECTS
from layoutdiff.errors import InputError
from train.config import TrainConfig
from train.config.defaults import adapt_optimizer, find_paper_preset, inherit_settings
from train.data.splits import Splits, get_trained_vocabulary, load_splits, resolve_protocol
from train.initialization import Model, create_model, load_base_model, restore_model
from train.run.directory import Run, load_state, read_manifest, require_same_phases, require_same_run


class Startup(NamedTuple):
    run: Run
    splits: Splits
    model: Model
    state: dict[str, Any] | None  # of a resumed run


def prepare_run(config: TrainConfig, verify_state: bool = True) -> Startup:
    """Reads `config.out`, and writes nothing to it."""
    directory = Path(config.out)
    if (state := load_state(directory, verify_state)) is None:  # before a checkpoint there is nothing to lose
        return _prepare_new_run(resolve_protocol(config))

    stored_run = read_manifest(directory)
    config = inherit_settings(config, stored_run.config)
    splits = load_splits(config)
    require_same_run(stored_run, run := Run.from_dataset(config, splits.training))
    require_same_phases(stored_run.config, config, state["step"])
    if "model" in state:
        model = restore_model(config, state, stored_run.config.guide)
    else:  # format 1, which never masked padding, without its saved model
        unmasked = replace(config, architecture=config.architecture | {"mask_padding": False})
        model = create_model(unmasked, load_base_model(config), get_trained_vocabulary(splits.training))
    return Startup(run, splits, model, state)


def _prepare_new_run(config: TrainConfig) -> Startup:
    if config.effective_warmup_steps > config.steps:
        raise InputError(f"warmup_steps must be at most steps ({config.steps}), not {config.warmup_steps}")
    if config.init and config.explicit_keys & {"network", "init"} == {"network"}:
        raise InputError(
            f"network={config.network} conflicts with the preset's init={config.init}; add init="
        )
    splits, base = load_splits(config), load_base_model(config)
    paper_preset = find_paper_preset(base.config.architecture, config)
    config = adapt_optimizer(config, paper_preset, _read_init_config(config))

    # Every object gets a slot, except in the paper's protocols, which fix the number of slots.
    is_paper_protocol = paper_preset and splits.training.is_published
    object_count = max(splits.training.object_counts.max(), splits.validation.object_counts.max())
    vocabulary = get_trained_vocabulary(splits.training)
    model = create_model(config, base, vocabulary, 0 if is_paper_protocol else int(object_count))
    return Startup(Run.from_dataset(config, splits.training), splits, model, None)


def _read_init_config(config: TrainConfig) -> TrainConfig | None:
    """How the `init` model was trained, if it is a run's directory."""
    path = Path(config.init).expanduser()
    with suppress(InputError, OSError):
        return read_manifest(path.parent if path.is_file() else path).config if config.init else None
    return None


def describe_run(startup: Startup) -> str:
    config, model_config, splits = startup.run.config, startup.model.config, startup.splits
    max_objects = model_config.architecture.max_objects
    is_cropped = max_objects == MAX_OBJECTS
    lines = [splits.training.format_summary(None if is_cropped else max_objects)]
    if is_cropped and (dense_count := (splits.training.object_counts > max_objects).sum()):
        lines.append(f"  {dense_count:,} images have over {max_objects} objects, and are cropped to fit")
    for key in sorted(config.explicit_keys & {"classes", "offer", "zoom"}):
        if missing := [name for name in getattr(config, key) if not model_config.vocabulary.find_id(name)]:
            lines.append(f"{key}: no training image has {', '.join(map(repr, missing))}")
    if "sampling.autoguidance" in config.explicit_keys and not model_config.guide:
        lines.append("sampling.autoguidance takes effect once the run has a guide")
    lines.append(f"validating on {len(splits.validation)} images, {splits.validation_source}")
    lines.append(f"optimizer={config.optimizer} learning_rate={config.learning_rate:g} {max_objects=}")
    return "\n".join(lines)
