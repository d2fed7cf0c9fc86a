"""Makes exact annotations resemble drawn layouts: imprecise boxes, and not all of the background."""

import numpy as np
import torch
from torch import Tensor

from layoutdiff.layout import Layout
from layoutdiff.layout.vocabulary import is_stuff

STUFF_DROPOUT, ALL_STUFF_DROPOUT = 0.15, 0.08
BOX_JITTER = 0.02  # the standard deviation of an edge, as a fraction of its box's side
ASPECT_RATIO_JITTER = 0.12  # of its logarithm
BORDER = 0.005  # an edge this close to the image's stays there


def drop_stuff(layout: Layout, rng: np.random.Generator) -> Layout:
    probability = 1 if rng.random() < ALL_STUFF_DROPOUT else STUFF_DROPOUT
    return Layout([item for item in layout if not is_stuff(item.label) or rng.random() >= probability])


def jitter_boxes(boxes: Tensor, rng: np.random.Generator) -> Tensor:
    """[N, 4]. Padding has no size, and does not move."""
    edges = boxes.numpy()
    scales = BOX_JITTER * np.tile(edges[:, 2:] - edges[:, :2], 2) * ((edges > BORDER) & (edges < 1 - BORDER))
    return torch.from_numpy((edges + scales * rng.standard_normal(edges.shape, np.float32)).clip(0, 1))


def jitter_aspect_ratio(aspect_ratio: float, rng: np.random.Generator) -> float:
    """Photos have few distinct aspect ratios, and sampling may ask for any."""
    return aspect_ratio * rng.lognormal(sigma=ASPECT_RATIO_JITTER)
