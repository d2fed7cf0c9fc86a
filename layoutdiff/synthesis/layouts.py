"""New layouts from real ones: mirroring, recombination and jitter, with rare classes drawn more often."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from layoutdiff.data import LayoutDataset
from layoutdiff.data.views import View
from layoutdiff.layout import Layout, LayoutObject, Size
from layoutdiff.layout.geometry import clip_box, compute_overlap
from layoutdiff.layout.vocabulary import is_stuff
from layoutdiff.pipeline.generation import MAX_LAYOUT_OBJECTS

MAX_SHIFT, MAX_LOG_SCALE = 0.15, 0.15  # of the jitter, relative to the box's size
MAX_OVERLAP = 0.25  # of the smaller box, between an added thing and any other
MIN_PART_OVERLAP = 0.8  # a thing that is this far inside another is a part of it, like a wheel of a car
EDGE_TOLERANCE = 0.005
PLACEMENT_TRIALS = 30
MAX_SCENE_ADDITIONS, INPAINTED_OBJECT_COUNT = 2, 3


class Plan(NamedTuple):
    """One image to generate."""

    source_index: int  # of the real image that gives it its size, and for inpainting its pixels
    is_mirrored: bool
    layout: Layout
    generated_indices: list[int]  # in `layout`; the other objects are real


class LayoutSampler:
    def __init__(self, dataset: LayoutDataset) -> None:
        self.dataset, self.object_counts = dataset, Counter[str]()
        self.image_indices: dict[str, list[int]] = {}  # by label
        for index in range(len(dataset)):
            counts = Counter(item.label for item in dataset.get_layout(index))
            self.object_counts.update(counts)
            for label in counts:
                self.image_indices.setdefault(label, []).append(index)

    def sample_scene(self, rng: Generator) -> Plan:
        """One side of a real layout and the other side of a second, plus a few things from others."""
        label, index, is_mirrored, objects = self._sample_source(rng)
        size, cut, direction = self.dataset.get_size(index), rng.random(), _choose([-1, 1], rng)
        anchor = _choose([item for item in objects if item.label == label], rng)

        def is_beyond_cut(item: LayoutObject) -> bool:
            return not is_stuff(item.label) and direction * ((item.box[0] + item.box[2]) / 2 - cut) > 0

        kept = [item for item in objects if item is anchor or not is_beyond_cut(item)]
        donated = filter(is_beyond_cut, self._sample_donor(label, size, rng))
        objects = kept + [item for item in donated if _has_room(item, kept)]
        objects = [_jitter_object(item, rng) for item in objects]
        for _ in range(rng.integers(MAX_SCENE_ADDITIONS + 1)):
            if (thing := self._sample_thing(label, size, rng)) and (added := _find_room(thing, objects, rng)):
                objects.append(added)
        layout = Layout([_snap_to_pixels(item, size) for item in objects[:MAX_LAYOUT_OBJECTS]])
        return Plan(index, is_mirrored, layout, list(range(len(layout))))

    def sample_inpainting(self, rng: Generator) -> Plan:
        """A real layout plus a few things. One that has no room replaces an object of its class."""
        label, index, is_mirrored, objects = self._sample_source(rng)
        size, generated_indices = self.dataset.get_size(index), set[int]()
        for _ in range(INPAINTED_OBJECT_COUNT):
            thing = self._sample_thing(label, size, rng)
            if thing and (added := _find_room(thing, objects, rng)):
                generated_indices.add(len(objects))
                objects.append(_snap_to_pixels(added, size))
            else:
                labels = [item.label for item in objects]
                replaced = thing.label if thing and thing.label in labels else label
                generated_indices.add(_choose([i for i, name in enumerate(labels) if name == replaced], rng))
        return Plan(index, is_mirrored, Layout(objects), sorted(generated_indices))

    def _sample_source(self, rng: Generator) -> tuple[str, int, bool, list[LayoutObject]]:
        """A uniformly drawn class, and then an image that has it (Shen et al. 2016)."""
        label = _choose(list(self.image_indices), rng)
        return label, *self._sample_image(label, rng)

    def _sample_image(self, label: str, rng: Generator) -> tuple[int, bool, list[LayoutObject]]:
        index, is_mirrored = _choose(self.image_indices[label], rng), bool(rng.integers(2))
        return index, is_mirrored, list(self.dataset.get_layout(index, view=View(mirrored=is_mirrored)))

    def _sample_donor(self, label: str, size: Size, rng: Generator) -> list[LayoutObject]:
        """The objects of an image with `label`, so of a similar scene, for an image of `size`."""
        index, _, objects = self._sample_image(label, rng)
        width, height = self.dataset.get_size(index)
        stretch = math.sqrt(width / height * size[1] / size[0])  # keeps each box's aspect ratio in pixels
        return [_transform_object(item, np.zeros(2), np.array([stretch, 1 / stretch])) for item in objects]

    def _sample_thing(self, label: str, size: Size, rng: Generator) -> LayoutObject | None:
        """One of a donor's things, with a probability that is inverse to its class's frequency."""
        things = [item for item in self._sample_donor(label, size, rng) if not is_stuff(item.label)]
        if not (things := [item for item in things if not _is_part(item, things)]):
            return None
        weights = np.array([1 / self.object_counts[item.label] for item in things])
        return things[rng.choice(len(things), p=weights / weights.sum())]


def _choose[T](items: Sequence[T], rng: Generator) -> T:
    return items[int(rng.integers(len(items)))]


def _is_part(item: LayoutObject, things: Sequence[LayoutObject]) -> bool:
    larger = (other for other in things if other.area > item.area)
    return any(compute_overlap(item.box, other.box) > MIN_PART_OVERLAP * item.area for other in larger)


def _has_room(item: LayoutObject, objects: Sequence[LayoutObject]) -> bool:
    return all(
        compute_overlap(item.box, other.box) <= MAX_OVERLAP * min(item.area, other.area)
        for other in objects
        if not is_stuff(other.label)
    )


def _find_room(item: LayoutObject, objects: Sequence[LayoutObject], rng: Generator) -> LayoutObject | None:
    """`item` at any x but near its own y, which in a photograph is tied to its size and its ground."""
    for _ in range(PLACEMENT_TRIALS):
        x0, y0, x1, y1 = _jitter_object(item, rng).box
        shift = rng.uniform(-x0, 1 - x1)
        if _has_room(moved := replace(item, box=clip_box((x0 + shift, y0, x1 + shift, y1))), objects):
            return moved
    return None


def _jitter_object(item: LayoutObject, rng: Generator) -> LayoutObject:
    scale = math.exp(rng.uniform(-MAX_LOG_SCALE, MAX_LOG_SCALE))
    return _transform_object(item, rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2), np.full(2, scale))


def _transform_object(item: LayoutObject, shift: np.ndarray, scale: np.ndarray) -> LayoutObject:
    """`shift` is relative to the box's size. A side at the image's edge stays there."""
    corners, edges = np.reshape(item.box, (2, 2)), np.array([[0], [1]])
    moved = corners.mean(0) + (corners[1] - corners[0]) * (shift + scale * (edges - 0.5))
    x0, y0, x1, y1 = np.where(abs(corners - edges) < EDGE_TOLERANCE, edges, moved).ravel().tolist()
    return replace(item, box=clip_box((x0, y0, x1, y1)))


def _snap_to_pixels(item: LayoutObject, size: Size) -> LayoutObject:
    x0, y0, x1, y1 = (value / side for value, side in zip(item.to_pixels(*size), size * 2, strict=True))
    return replace(item, box=(x0, y0, x1, y1))
