from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layoutdiff.data.dataset import Annotation, LayoutDataset, Record
from layoutdiff.data.report import Report
from train.data.frequencies import compute_subject_weights, draw_epoch


def test_subject_weights():
    cases = [
        ([("sky-other", 1)], 0.5),
        ([("person", 0.04)], 0.5),
        ([("person", 0.3)], 1),
        ([("toaster", 0.3), ("person", 0.3)], 2),  # large in one image of 500, which is capped
        ([("zebra", 0.02)], 1.6),
        ([("bus", 0.3)], 3.2),
        ([("person", 0.3)] * 7, 0.6),
        *[([("pizza", 0.3)], (12 / 6) ** 0.5)] * 6,
    ]
    cases += [([("person", 0.3)], 1)] * (500 - len(cases))
    records = [
        Record(str(index), "", (1, 1), [Annotation(label, (0, 0, 1, area)) for label, area in objects])
        for index, (objects, _) in enumerate(cases)
    ]
    dataset = LayoutDataset.from_records(Path(), records, Report("coco", "train"), None)
    assert compute_subject_weights(dataset) == pytest.approx([weight for _, weight in cases])


@given(st.lists(st.integers(0, 9), min_size=1).filter(any), st.integers(0, 99))
def test_an_epoch_has_each_items_expected_count(weights, seed):
    weights = np.array(weights, float)
    counts = np.bincount(draw_epoch(weights, np.random.default_rng(seed)), minlength=len(weights))
    assert abs(counts - len(weights) * weights / weights.sum()).max() < 1
