"""Loading of `transformers` models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from layoutdiff.errors import InputError, get_first_line
from layoutdiff.io.hub import fetch_hub_model

DETR, DINOV2, RESNET = "facebook/detr-resnet-50", "facebook/dinov2-small", "microsoft/resnet-50"
PRETRAINED_FILES = ("config.json", "model.safetensors")


def load_pretrained(class_name: str, name: str, device: torch.device) -> tuple[Any, Path]:
    """A model of a `transformers` class, from a directory or a Hub id, and the path of its weights."""
    import transformers

    directory, model_class = fetch_hub_model(name, PRETRAINED_FILES), getattr(transformers, class_name)
    try:
        with _suppress_load_report():
            model, report = model_class.from_pretrained(
                directory, use_safetensors=True, output_loading_info=True
            )
        if report["missing_keys"]:  # which the library has initialised at random
            raise ValueError(f"{min(report['missing_keys'])} is missing")
    except Exception as error:  # each underlying library has its own errors for a corrupt file
        raise InputError(
            f"{directory} is corrupt, or is not a {class_name}: {get_first_line(error)}"
        ) from None
    return model.to(device), directory / PRETRAINED_FILES[1]


@contextmanager
def _suppress_load_report() -> Iterator[None]:
    """The report would list DETR's unused batch-norm counters. Loading is too brief for a progress bar."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda create, args, options: create(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
