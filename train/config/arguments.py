"""From a preset, a YAML file or a run, and `key=value` arguments, to a TrainConfig."""

import argparse
import os
import re
import reprlib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from layoutdiff.config import Architecture, Sampling
from layoutdiff.errors import InputError, make_unknown_name_error
from layoutdiff.io.parsing import read_yaml, translate_parse_errors
from train.config.defaults import DERIVED_KEYS, merge_sampling, scale_phases
from train.config.presets import PRESETS, V1_STARTER_NETWORK, V1_STARTER_PRESETS
from train.config.schema import TrainConfig
from train.config.stored import MANIFEST_FILE, read_stored_config

type Settings = dict[str, str | list[str]]  # by dotted key, not yet converted

GROUPS = {"architecture": Architecture, "sampling": Sampling}
KEY_DESCRIPTIONS = {f.name: f.metadata["help"] for f in fields(TrainConfig) if f.metadata}
KEY_TYPES = {key: hint for key, hint in get_type_hints(TrainConfig).items() if key in KEY_DESCRIPTIONS} | {
    f"{group}.{key}": hint for group, cls in GROUPS.items() for key, hint in get_type_hints(cls).items()
}


def parse_arguments(argv: list[str] | None = None) -> TrainConfig:
    key_lines = [f"  {key:<20}{KEY_DESCRIPTIONS.get(key, '')}".rstrip() for key in KEY_TYPES]
    parser = argparse.ArgumentParser(
        "python -m train",
        description="Train a model. The same command resumes a run that was stopped.",
        epilog="\n".join(["keys:", *key_lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "recipe", metavar="RECIPE", help=f"a YAML file, a run's directory, or {', '.join(PRESETS)}"
    )
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", help="data=PATH is required")
    args = parser.parse_args(argv)

    settings: Settings = {"preset": args.recipe}
    path = Path(args.recipe).expanduser()
    is_run = args.recipe not in PRESETS and (path / MANIFEST_FILE).is_file()
    if is_run:
        settings = {"out": args.recipe}
    elif args.recipe not in PRESETS and path.suffix:
        with translate_parse_errors(path.name):
            settings = _flatten_document(read_yaml(path))
    for override in args.overrides:
        key, separator, value = override.partition("=")
        if not separator:
            raise InputError(f"an override must be written key=value, without spaces, not {override!r}")
        settings[key.lower()] = value
    if is_run:
        return apply_settings(_read_run_as_preset(path), settings)
    return create_config(settings)


def create_config(settings: Settings) -> TrainConfig:
    """The preset that `settings` names, with the other settings applied and validated."""
    settings = dict(settings)
    name = str(settings.pop("preset", "")).lower()
    directory = Path(str(settings.setdefault("out", f"runs/{name}"))).expanduser()
    # The command that started a run of release 0.1.0 resumes it, although its preset is gone or has changed.
    if name in V1_STARTER_PRESETS and (directory / MANIFEST_FILE).is_file():
        stored = _read_run_as_preset(directory)
        if stored.network == V1_STARTER_NETWORK:
            return apply_settings(stored, settings)
    if name not in PRESETS:
        raise make_unknown_name_error("preset", name, PRESETS)
    return scale_phases(apply_settings(PRESETS[name], settings), PRESETS[name])


def _read_run_as_preset(directory: Path) -> TrainConfig:
    return replace(read_stored_config(directory), explicit_keys=frozenset(DERIVED_KEYS))


def apply_settings(preset: TrainConfig, settings: Settings) -> TrainConfig:
    overrides: dict[str, Any] = {group: {} for group in GROUPS}
    for key, value in settings.items():
        if key not in KEY_TYPES:
            raise make_unknown_name_error("key", key, KEY_TYPES)
        if get_origin(KEY_TYPES[key]) is tuple and isinstance(value, str):  # 1,2,3 or [1, 2, 3]
            value = [item.strip(" '\"") for item in re.findall(r"[^\[\],]+", value)]
        group, _, field_name = key.rpartition(".")
        (overrides[group] if group else overrides)[field_name] = value

    overrides["architecture"] = preset.architecture | overrides["architecture"]
    overrides["sampling"] = merge_sampling(preset.sampling, overrides["sampling"])
    config = replace(preset, **overrides, explicit_keys=preset.explicit_keys | set(settings))
    if not config.data or not config.out:
        raise InputError("the data set's directory is required, as data=PATH, and out must not be empty")
    return replace(config, out=os.path.expanduser(config.out))  # no shell expands a ~ in a file


def _flatten_document(document: Any) -> Settings:
    settings: Settings = {}
    for key, value in document.items() if isinstance(document, dict) else ():
        is_group = key.lower() in GROUPS and isinstance(value, dict)
        for name, item in ({f"{key}.{k}": v for k, v in value.items()} if is_group else {key: value}).items():
            if not all(isinstance(part, str) for part in (item if isinstance(item, list) else [item])):
                raise InputError(f"{name} must be a value or a list of values, not {reprlib.repr(item)}")
            if name.lower() in settings:
                raise InputError(f"{name} appears twice")
            settings[name.lower()] = item
    if "preset" not in settings:
        raise InputError("it must name the preset that it overrides, as in `preset: finetune`")
    return settings
