"""How often each image is drawn."""

from collections import Counter

import numpy as np

from layoutdiff.data import LayoutDataset
from layoutdiff.layout.class_names import COCO_STUFF
from layoutdiff.layout.vocabulary import is_stuff

SUBJECTS = (*COCO_STUFF[1:9], *COCO_STUFF[15:25])  # vehicles and animals, whose shapes are the hardest
LARGE_AREA, MIN_SUBJECT_AREA = 0.05, 0.015
RARE_FREQUENCY = 0.024  # a class that is large in fewer of the images is repeated, up to twice
MAX_UNCLUTTERED_THINGS = 6


def compute_repeat_factors(dataset: LayoutDataset, threshold: float) -> np.ndarray:
    """√(threshold / frequency) of each image's rarest class, and at least 1 (Gupta et al. 2019, LVIS)."""
    if not threshold:
        return np.ones(len(dataset))
    counts, image_count = dataset.count_images_per_class(), len(dataset)
    rarest = [
        min((counts[c] for c in dataset.get_class_ids(i)), default=image_count) for i in range(image_count)
    ]
    return np.sqrt(threshold * image_count / np.array(rarest)).clip(min=1)


def compute_subject_weights(dataset: LayoutDataset) -> np.ndarray:
    """One weight per image, from 0.3 to 3.2. A small network learns most from one large, clear subject."""
    vocabulary = dataset.vocabulary
    subject_ids = {vocabulary.find_id(str(name)) for name in SUBJECTS}
    thing_ids = {i for i, name in enumerate(vocabulary.names, start=1) if name and not is_stuff(name)}
    boxes = dataset.object_rows["box"]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    objects = list(zip(dataset.object_rows["label"].tolist(), areas.tolist(), strict=True))
    things = [
        [(class_id, area) for class_id, area in objects[start:stop] if class_id in thing_ids]
        for start, stop in dataset.image_rows[["start", "stop"]].tolist()
    ]
    large_ids = [{class_id for class_id, area in items if area >= LARGE_AREA} for items in things]
    counts = Counter(class_id for class_ids in large_ids for class_id in class_ids)
    factors = {i: min(max((RARE_FREQUENCY * len(dataset) / n) ** 0.5, 1), 2) for i, n in counts.items()}

    weights = []
    for items, class_ids in zip(things, large_ids, strict=True):
        weight = max((factors[class_id] for class_id in class_ids), default=0.5)
        if any(class_id in subject_ids and area >= MIN_SUBJECT_AREA for class_id, area in items):
            weight = 1.6 * max(weight, 1)
        weights.append(weight if len(items) <= MAX_UNCLUTTERED_THINGS else 0.6 * weight)
    return np.array(weights)


def draw_epoch(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """len(weights) indices in random order. Each occurs its expected number of times, rounded up or down."""
    cumulative = weights.cumsum()
    positions = (rng.random() + np.arange(len(weights))) / len(weights) * cumulative[-1]
    return rng.permutation(np.searchsorted(cumulative[:-1], positions, side="right"))
