"""Masks for training a model that has an inpainting input."""

import numpy as np

from layoutdiff.layout import Layout
from layoutdiff.layout.vocabulary import is_stuff

INPAINTING_PROBABILITY = 0.25


def sample_known_mask(layout: Layout, side: int, rng: np.random.Generator) -> np.ndarray:
    """[1, side, side]: 1 on the cells that the network is given. All 0 unless the example inpaints."""
    if rng.random() >= INPAINTING_PROBABILITY:
        return np.zeros((1, side, side), np.float32)
    x0, y0, x1, y1 = _sample_hole(layout, rng)
    centers = (np.arange(side) + 0.5) / side
    is_hole = np.outer((y0 < centers) & (centers < y1), (x0 < centers) & (centers < x1))
    return (~is_hole)[None].astype(np.float32)


def _sample_hole(layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """The region to generate: a thing's box (40%), any rectangle (40%), or one side of the image."""
    kind = rng.random()
    if kind < 0.4 and (things := [item for item in layout if not is_stuff(item.label)]):
        scores = np.sqrt([item.area for item in things]) * rng.random(len(things))  # favors large things
        box = things[int(scores.argmax())].box
        return np.array(box) + rng.uniform(0.015, 0.095, 4) * [-1, -1, 1, 1]
    if kind < 0.8:
        center, half_size = rng.random(2), rng.uniform(0.1, 0.45, 2)
        return np.concatenate([center - half_size, center + half_size])
    hole = np.array([0.0, 0.0, 1.0, 1.0])
    hole[rng.integers(4)] = rng.uniform(0.25, 0.75)
    return hole
