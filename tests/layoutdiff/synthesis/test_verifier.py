import torch

from layoutdiff import LayoutObject
from layoutdiff.data import load_dataset
from layoutdiff.synthesis import verifier
from layoutdiff.synthesis.verifier import EMPTY, Verifier
from tests.layoutdiff.data.builders import write_files
from tests.layoutdiff.synthesis.helpers import draw_squares, encode_colors

IMAGE = draw_squares([("zebra", (0, 0, 24, 24)), ("cow", (48, 32, 72, 56))])
RED_BOX, BLUE_BOX, GRAY_BOX = (0, 0, 0.25, 0.375), (0.5, 0.5, 0.75, 0.875), (0.1, 0.6, 0.3, 0.9)
OBJECTS = [LayoutObject(label, box) for label in ("zebra", "cow") for box in (RED_BOX, BLUE_BOX, GRAY_BOX)]


def test_dinov2_recognizes_empty_and_misclassified_boxes(hub, squares, monkeypatch):
    monkeypatch.setattr(verifier, "EMPTY_CROP_COUNT", 10)
    fitted = Verifier(squares, verifier.load_crop_encoder(torch.device("cpu")), 0.5)
    assert fitted.classify_boxes(IMAGE, OBJECTS) == ["zebra", "cow", EMPTY] * 2


def test_the_threshold_sets_the_strictness(squares):
    assert Verifier(squares, encode_colors, 1).classify_boxes(IMAGE, OBJECTS) == ["zebra", "cow", EMPTY] * 2
    assert Verifier(squares, encode_colors, 1e-9).classify_boxes(IMAGE, OBJECTS) == [o.label for o in OBJECTS]


def test_cross_validation_holds_out_what_it_scores(squares):
    assert Verifier(squares, encode_colors, 1).cross_validate() == {EMPTY: 0, "cow": 0, "zebra": 0}
    generator = torch.Generator().manual_seed(0)
    random_features = Verifier(squares, lambda crops: torch.randn(len(crops), 500, generator=generator), 1)
    assert random_features.cross_validate()["zebra"] > 0.5  # it fits its training crops perfectly


def test_one_image_that_its_object_fills_is_enough(tmp_path):
    files = {"classes.txt": "zebra", "a.txt": "0 0.5 0.5 1 1", "a.png": IMAGE}
    fitted = Verifier(load_dataset(write_files(tmp_path, files)), encode_colors, 0.5)
    whole = [LayoutObject("zebra", (0, 0, 1, 1))]
    assert [fitted.classify_boxes(image, whole) for image in (IMAGE, draw_squares([]))] == [
        ["zebra"],
        [EMPTY],
    ]
    assert fitted.cross_validate() == {}
