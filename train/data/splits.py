"""Which images a run trains on, and which it validates on."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from layoutdiff.data import LayoutDataset, load_dataset
from layoutdiff.data.directory import DatasetDirectory
from layoutdiff.data.published import detect_protocol
from layoutdiff.errors import InputError
from layoutdiff.layout.vocabulary import Vocabulary
from train.config import TrainConfig

MAX_VALIDATION_IMAGES = 64
HOLDOUT_STRIDE = 20


class Splits(NamedTuple):
    training: LayoutDataset
    validation: LayoutDataset
    validation_source: str  # for the log


def resolve_protocol(config: TrainConfig) -> TrainConfig:
    """A preset's protocol is one of COCO-Stuff's. Other data is read in its own format."""
    if not config.protocol or "protocol" in config.explicit_keys:
        return config
    root = Path(config.data).expanduser()
    is_coco_stuff = root.is_dir() and detect_protocol(DatasetDirectory(root)) == "coco-stuff"
    return config if is_coco_stuff else replace(config, protocol="")


def load_splits(config: TrainConfig) -> Splits:
    training = load_dataset(config.data, "train", config.protocol or None).filter_existing_images()
    if config.classes:
        training = training.filter_by_vocabulary(Vocabulary(config.classes))
    training = training.subsample(config.max_images or len(training)).require_nonempty()

    problem = ""
    try:
        validation = load_dataset(config.data, "val", training.report.protocol).filter_existing_images()
    except InputError as error:
        problem = f" (val split unusable: {error})"
    else:
        validation = validation.filter_by_vocabulary(get_trained_vocabulary(training))
        if len(validation := select_readable_images(validation, MAX_VALIDATION_IMAGES)):
            return Splits(training, validation, "from the val split")
    training, validation, source = hold_out_images(training)
    return Splits(training, validation, source + problem)


def hold_out_images(dataset: LayoutDataset) -> Splits:
    """Every 20th of the images whose classes are all in at least 20 images, so rare classes lose none."""
    counts = dataset.count_images_per_class()
    candidates = [
        index
        for index in range(len(dataset))
        if all(counts[class_id] >= HOLDOUT_STRIDE for class_id in dataset.get_class_ids(index))
    ]
    held_out = candidates[HOLDOUT_STRIDE - 1 :: HOLDOUT_STRIDE][:MAX_VALIDATION_IMAGES]
    if len(validation := select_readable_images(dataset.select_images(held_out), MAX_VALIDATION_IMAGES)):
        remaining = np.setdiff1d(np.arange(len(dataset)), held_out).tolist()
        return Splits(dataset.select_images(remaining), validation, "held out of training")
    validation = select_readable_images(dataset, MAX_VALIDATION_IMAGES).require_nonempty()
    return Splits(dataset, validation, "which are training images too: there are too few to hold out")


def select_readable_images(dataset: LayoutDataset, max_count: int) -> LayoutDataset:
    """Up to `max_count` evenly spaced images, minus those that cannot be decoded, which are reported."""
    dataset, indices = dataset.subsample(max_count), []
    for index in range(len(dataset)):
        try:
            dataset.load_image(index, min_side=1)
            indices.append(index)
        except InputError as error:
            print(f"skipping an unreadable image: {error}", file=sys.stderr)
    return dataset.select_images(indices, "unreadable image")


def get_trained_vocabulary(dataset: LayoutDataset) -> Vocabulary:
    """Only classes that occur. A published set keeps its class ids, so the tensors keep their shapes."""
    counts = dataset.count_images_per_class()
    names = [name if counts[i] else None for i, name in enumerate(dataset.vocabulary.names, start=1)]
    return Vocabulary(names if dataset.is_published else filter(None, names))
