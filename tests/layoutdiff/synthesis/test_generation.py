import json
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ImageOps

from layoutdiff import Layout
from layoutdiff.synthesis.generation import REPAIR_ROUNDS, Synthesizer
from layoutdiff.synthesis.settings import SynthesisSettings
from layoutdiff.synthesis.verifier import EMPTY
from tests.helpers import create_tiny_pipeline, get_pixels


@pytest.fixture(scope="module")
def generate(squares):
    """The verifier's i-th call returns `decisions[i]` for its first box, and passes every other."""
    pipe = create_tiny_pipeline(["cow", "zebra"], side=32)

    @cache
    def generate_sample(decisions=(), mode="scene"):
        remaining = iter(decisions)

        def classify_boxes(image, objects):
            return [next(remaining, objects[0].label), *(item.label for item in objects[1:])]

        verifier, sampling = (
            SimpleNamespace(classify_boxes=classify_boxes),
            pipe.config.sampling.override(steps=1),
        )
        synthesizer = Synthesizer(pipe, sampling, squares, verifier, SynthesisSettings(mode=mode))
        return synthesizer.generate_sample(0, max_attempts=2)

    return generate_sample


def get_metadata(image):
    return json.loads(image.info["layoutdiff"])


def get_layout(image):
    return Layout(get_metadata(image)["objects"])


def assert_changed_only_near(actual, expected, objects, margin):
    has_changed = (get_pixels(actual) != get_pixels(expected)).any(axis=2)
    is_near = np.zeros_like(has_changed)
    for x0, y0, x1, y1 in (item.to_pixels(*actual.size) for item in objects):
        assert has_changed[y0:y1, x0:x1].mean() > 0.9
        is_near[max(y0 - margin, 0) : y1 + margin, max(x0 - margin, 0) : x1 + margin] = True
    assert not has_changed[~is_near].any()


def test_a_rejected_box_is_inpainted_again(generate):
    original, (repaired, tally) = generate().image, generate((EMPTY,))
    layout = get_layout(repaired)
    assert layout == get_layout(original)
    assert_changed_only_near(repaired, original, [layout[0]], margin=5 + 9)  # the mask's border, and Lanczos
    assert (tally.empty, tally.misclassified, tally.checked.total()) == (
        {layout[0].label: 1},
        {},
        len(layout),
    )
    assert (tally.redone_count, tally.dropped_count) == (1, 0)


def test_a_layout_whose_box_keeps_failing_is_dropped(generate):
    decisions = ("another class",) * (REPAIR_ROUNDS + 1)
    image, tally = generate(decisions)
    assert get_layout(image) != get_layout(generate().image)
    assert (tally.misclassified.total(), tally.redone_count, tally.dropped_count) == (1, REPAIR_ROUNDS, 1)


def test_inpainting_keeps_the_real_pixels(generate, squares):
    image, tally = generate(mode="inpaint")
    metadata, layout = get_metadata(image)["synthesis"], get_layout(image)
    real, real_layout = next(
        squares[i] for i in range(len(squares)) if squares.get_id(i) == metadata["source"]
    )
    real = real if layout[0] == real_layout[0] else ImageOps.mirror(real)
    assert_changed_only_near(
        image, real, [layout[index] for index in metadata["generated_objects"]], margin=3
    )
    assert tally.checked.total() == len(metadata["generated_objects"])
    assert "compositeWithTrainedAlgorithmicMedia" in image.info["xmp"]
