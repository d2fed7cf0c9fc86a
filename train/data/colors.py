"""Color labels for training a model that has a color input. Data sets have none, so they come from pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from layoutdiff.layout import Layout
from train.config.presets import COLORS

# A bus is called red when much less than all of it is red. Gray is also windows, tires and road.
COLOR_PRIOR = (1, 0.7, 1, 1.8, 1.8, 1, 1.8, 1.3, 1.3, 1.8, 1.8)
MAP_SIDE = 64
MIN_SCORE, MIN_AREA = 0.5, 0.01  # below either, an object has no color
EXAMPLE_PROBABILITY, OBJECT_PROBABILITY = 0.5, 0.6  # of giving the color; it is optional in sampling


def classify_colors(rgb: Tensor) -> Tensor:
    """Pixels [..., 3, H, W] in [0, 1] → indices into COLORS [..., H, W]. Later rules take precedence."""
    r, g, b = rgb.unbind(-3)
    value = rgb.amax(-3)
    saturation = (value - rgb.amin(-3)) / value.clamp(min=1e-3)
    hue = torch.atan2(3**0.5 * (g - b), 2 * r - g - b).rad2deg() % 360
    indices = torch.full_like(value, COLORS.index("red"), dtype=torch.long)
    for name, mask in [
        ("brown", (saturation < 0.5) & (value <= 0.6)),
        ("pink", (saturation < 0.45) & (value > 0.6)),
        ("brown", (hue >= 14) & (hue < 55)),
        ("orange", (hue >= 14) & (hue < 40) & (value > 0.65) & (saturation > 0.6)),
        ("green", (hue >= 55) & (hue < 172)),
        ("yellow", (hue >= 40) & (hue < 66) & (value > 0.58) & (saturation > 0.48)),
        ("blue", (hue >= 172) & (hue < 255)),
        ("purple", (hue >= 255) & (hue < 340)),
        ("pink", (hue >= 305) & (hue < 340) & (value > 0.55)),
        ("gray", (saturation < 0.17) | (saturation * value < 0.09)),
        ("white", (saturation < 0.17) & (value > 0.72)),
        ("black", value < 0.2),
    ]:
        indices = indices.masked_fill(mask, COLORS.index(name))
    return indices


def compute_color_maps(pixels: Tensor) -> Tensor:
    """[B, 3, H, W] in [−1, 1] → uint8 indices into COLORS [B, MAP_SIDE, MAP_SIDE]."""
    return classify_colors(F.adaptive_avg_pool2d(pixels, MAP_SIDE) / 2 + 0.5).byte()


def compute_chroma(pixels: Tensor) -> Tensor:
    """[B, 3, H, W] in [−1, 1] → [B]: how much the color varies. It is near 0 for a monochrome image."""
    return (pixels - pixels.mean(dim=1, keepdim=True)).std(dim=(2, 3)).mean(dim=1) / 2


def find_dominant_colors(layout: Layout, color_map: np.ndarray) -> list[str | None]:
    """One per object. Cells near the center of a box count most, and cells of smaller boxes hardly count."""
    centers = (np.arange(MAP_SIDE) + 0.5) / MAP_SIDE
    boxes = np.array([item.box for item in layout]).reshape(-1, 4, 1)
    low, high = boxes[:, :2], boxes[:, 2:]  # [N, 2, 1]
    profiles = (1 - ((2 * centers - low - high) / (high - low)) ** 2).clip(min=0)  # [N, 2, MAP_SIDE]
    areas = np.array([item.area for item in layout])

    colors: list[str | None] = [None] * len(layout)
    visibility = np.ones((MAP_SIDE, MAP_SIDE))
    for index in areas.argsort():
        window = np.outer(profiles[index, 1], profiles[index, 0])
        weights = window * visibility
        visibility[window > 0] = 0.01
        if areas[index] >= MIN_AREA and weights.any():
            histogram = np.bincount(color_map.ravel(), weights.ravel(), len(COLORS)) / weights.sum()
            scores = histogram * COLOR_PRIOR
            colors[index] = COLORS[scores.argmax()] if scores.max() >= MIN_SCORE else None
    return colors


def sample_color_labels(
    layout: Layout, color_map: np.ndarray, model_colors: Sequence[str], rng: np.random.Generator
) -> Layout:
    """`layout` with the dominant color set on a random subset of its objects."""
    if rng.random() >= EXAMPLE_PROBABILITY:
        return layout
    return Layout(
        [
            replace(item, color=color)
            if color in model_colors and rng.random() < OBJECT_PROBABILITY
            else item
            for item, color in zip(layout, find_dominant_colors(layout, color_map), strict=True)
        ]
    )
