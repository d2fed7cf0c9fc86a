import json

import pytest
import torch
from PIL import Image

from layoutdiff.layout import LayoutObject
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.perception import stuff
from layoutdiff.perception.labeller import Labeller


def test_a_confident_class_gets_the_extent_of_its_cells():
    probabilities = torch.zeros(92, 32, 32)
    probabilities[0] = 0.2
    for label, rows, columns, probability in [
        ("sky", slice(0, 8), slice(0, 32), 0.8),
        ("tree", slice(8, 16), slice(0, 4), 0.8),
        ("tree", slice(16, 24), slice(12, 16), 0.8),
        ("sand", slice(24, 32), slice(0, 32), 0.4),  # not confident
        ("sea", slice(8, 10), slice(20, 22), 0.8),  # too small
    ]:
        probabilities[1 + stuff.STUFF_LABELS.index(label), rows, columns] = probability
    expected = [LayoutObject("sky", (0, 0, 1, 0.25)), LayoutObject("tree", (0, 0.25, 0.5, 0.75))]
    assert stuff.extract_objects(probabilities) == expected


@pytest.fixture(scope="module")
def labeller(hub):
    return Labeller()


def test_most_proposed_stuff_is_in_cocos_annotations(labeller, shared):
    """On val2017, which the probe was not fitted on."""
    directory = shared / "coco-sample"
    document = json.loads(next(directory.rglob("stuff_val2017.json")).read_text())
    vocabulary = Vocabulary(
        [None] * 91 + [c["name"] for c in sorted(document["categories"], key=lambda c: c["id"])]
    )
    annotated = {(row["image_id"], row["category_id"]) for row in document["annotations"]}
    is_annotated = [
        (int(path.stem), vocabulary.find_id(item.label)) in annotated
        for path in sorted((directory / "val2017").glob("*.jpg"))[:10]
        for item in labeller.segmenter.propose_objects(Image.open(path).convert("RGB"))
    ]
    assert len(is_annotated) >= 10 and sum(is_annotated) >= 0.7 * len(is_annotated)


def test_things_and_stuff_share_the_limit_within_a_vocabulary(labeller, monkeypatch):
    for network, labels in [
        (labeller.detector, "cat dog cow cow"),
        (labeller.segmenter, "sky sea sand snow"),
    ]:
        objects = [LayoutObject(label, (0, 0, 1, 1)) for label in labels.split()]
        monkeypatch.setattr(network, "propose_objects", lambda image, objects=objects: objects)
    for vocabulary, expected in [
        (None, "sky sea cat dog"),
        (Vocabulary(["dog", "sky", "sand", "snow"]), "sky sand snow dog"),
    ]:
        layout = labeller.propose_layout(Image.new("RGB", (8, 8)), 4, vocabulary)
        assert [item.label for item in layout] == expected.split()
