from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layoutdiff.data.dataset import Annotation, LayoutDataset, Record
from layoutdiff.data.report import Report
from layoutdiff.layout.geometry import compute_overlap
from layoutdiff.synthesis.layouts import LayoutSampler
from tests.strategies import boxes

ANNOTATIONS = st.builds(Annotation, st.sampled_from(["sky", "cow", "zebra"]), boxes().map(tuple))
SIZES = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


def create_sampler(images):
    records = [Record(str(index), f"{index}.png", *image) for index, image in enumerate(images)]
    return LayoutSampler(LayoutDataset.from_records(Path(), records, Report("coco", "train"), None))


def sample_plans(sample, count=200):
    return [sample(np.random.default_rng(seed)) for seed in range(count)]


@given(st.lists(st.tuples(SIZES, st.lists(ANNOTATIONS, min_size=1, max_size=6)), min_size=1, max_size=3))
def test_any_data_set_gives_valid_plans(images):
    sampler, labels = create_sampler(images), {a.label for _, annotations in images for a in annotations}
    for plan in sample_plans(sampler.sample_scene, 2) + sample_plans(sampler.sample_inpainting, 2):
        assert plan.generated_indices and max(plan.generated_indices) < len(plan.layout)
        assert all(item.label in labels and item.area > 0 for item in plan.layout)


def test_scenes_are_new_and_have_more_of_the_rare_class(squares):
    plans = sample_plans(LayoutSampler(squares).sample_scene)
    counts = Counter(item.label for plan in plans for item in plan.layout)
    assert counts["cow"] / counts.total() > 2 * (2 / 18)
    assert len({plan.layout for plan in plans}) == len(plans)
    assert np.mean([plan.is_mirrored for plan in plans]) == pytest.approx(0.5, abs=0.1)
    sides = np.array(
        [np.diff(np.reshape(o.to_pixels(96, 64), (2, 2)), axis=0) for p in plans for o in p.layout]
    )
    assert np.median(sides) == 16 and sides.max() <= 20


def test_scenes_recombine_images_and_keep_stuff_at_the_edges():
    sky = Annotation("sky", (0, 0, 1, 0.3))
    cow, zebra = Annotation("cow", (0.1, 0.5, 0.3, 0.7)), Annotation("zebra", (0.1, 0.8, 0.3, 0.9))
    plans = sample_plans(create_sampler([((99, 99), [sky, cow]), ((99, 99), [sky, zebra])]).sample_scene)
    assert any({item.label for item in plan.layout} == {"sky", "cow", "zebra"} for plan in plans)
    for plan in plans:
        (box,) = [item.box for item in plan.layout if item.label == "sky"]
        assert box[:3] == (0, 0, 1)


def test_inpainting_keeps_the_real_objects_and_adds_others_beside_them(squares):
    for plan in sample_plans(LayoutSampler(squares).sample_inpainting, 50):
        real = np.array([item.box for item in squares.get_layout(plan.source_index)])
        expected = real[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0] if plan.is_mirrored else real
        assert np.allclose([item.box for item in plan.layout][: len(real)], expected)
        assert len(plan.layout) > len(real)
        for added in plan.layout.objects[len(real) :]:
            assert max(compute_overlap(added.box, box) for box in expected) < 0.35 * added.area
