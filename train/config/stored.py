"""A run's config as its manifest stores it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from layoutdiff.errors import InputError
from layoutdiff.io.parsing import read_json, translate_parse_errors
from train.config.presets import V1_STARTER_NETWORK
from train.config.schema import TrainConfig

MANIFEST_FILE = "run.json"


def read_stored_config(directory: Path) -> TrainConfig:
    path = directory / MANIFEST_FILE
    return parse_stored_config(read_json(path), path)


def parse_stored_config(fields: Any, path: Path) -> TrainConfig:
    """A key that is newer than the run gets its default."""
    with translate_parse_errors(path):
        if not isinstance(fields, dict) or "data_fingerprint" not in fields:
            raise InputError("it does not describe a training run")
        config = TrainConfig(**{key: v for key, v in fields.items() if not key.endswith("_fingerprint")})
    is_v1_starter = config.network == "starter" and "decoder_steps" not in fields
    return replace(config, network=V1_STARTER_NETWORK) if is_v1_starter else config
