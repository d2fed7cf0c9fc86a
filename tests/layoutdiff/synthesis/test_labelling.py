import json

import pytest
from PIL import Image
from pycocotools.coco import COCO

import layoutdiff
from layoutdiff import Layout
from layoutdiff.__main__ import main
from layoutdiff.layout.geometry import compute_overlap
from layoutdiff.synthesis import labelling
from tests.layoutdiff.data.builders import IMAGE, read_splits, write_files
from tests.layoutdiff.synthesis.helpers import read_files

OBJECTS = [{"label": "sky", "box": [0, 0, 1, 0.5]}, {"label": "dog", "box": [0.25, 0.5, 0.5, 1]}]


def label(*argv):
    main(["label", *map(str, argv)])


class FixedLabeller:
    """Finds OBJECTS in every image but one of a single pixel."""

    def __init__(self, device):
        pass

    def propose_layout(self, image, limit, vocabulary):
        return Layout([item for item in OBJECTS if image.width > 1 and vocabulary.find_id(item["label"])])


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "Labeller", FixedLabeller)
    files = dict.fromkeys(["a.jpg", "a.png", "more/A.webp", "valid/b.jpg"], IMAGE)
    files |= {"blank.png": Image.new("RGB", (1, 1)), "corrupt.jpg": "text", "notes.txt": "text"}
    directory, exif = write_files(tmp_path / "images", files), Image.Exif()
    exif[0x0112] = 6
    IMAGE.save(directory / "rotated.jpg", exif=exif)
    return directory


@pytest.mark.parametrize("output_format", ["yolo", "coco"])
def test_the_output_is_a_data_set(images, tmp_path, capsys, output_format):
    label(images, "--out", output := tmp_path / "out", "--format", output_format)
    names = ["a.jpg", "a-2.png", "A-3.png", "rotated.png"]
    expected = {
        "train": {f"images/train/{name}": OBJECTS for name in names},
        "val": {"images/val/b.jpg": OBJECTS},
    }
    assert read_splits(output) == expected
    assert Image.open(output / "images/train/rotated.png").size == (40, 80)
    assert (output / "images/train/a.jpg").read_bytes() == (images / "a.jpg").read_bytes()
    summary = capsys.readouterr().out
    assert all(text in summary for text in ("model-labelled", "blank.png", "corrupt.jpg", "notes.txt"))


def test_resuming_keeps_corrections(images, tmp_path):
    label(images, "--out", output := tmp_path / "out", "--classes", "Dog")
    expected = read_files(write_files(output, {"labels/train/a.txt": "corrected"}))
    assert expected["labels/val/b.txt"] == b"0 0.375000 0.750000 0.250000 0.500000\n"
    (output / "labels/val/b.txt").unlink()
    label(images, "--out", output, "--classes", "Dog")
    assert read_files(output) == expected
    with pytest.raises(SystemExit, match="was written with classes="):
        label(images, "--out", output)


def test_invalid_input_is_reported(images, tmp_path):
    (tmp_path / "empty").mkdir()
    for argv, message in [
        ([images, "--classes", "dgo"], "unknown class 'dgo'; nearest: dog"),
        ([tmp_path / "empty"], "contains no images"),
        ([images, "--classes", "cat"], "no image in .* has a box"),
    ]:
        with pytest.raises(SystemExit, match=message):
            label(*argv, "--out", tmp_path / "out")


def test_most_model_labelled_boxes_match_cocos(hub, shared, tmp_path):
    assert layoutdiff.Labeller is labelling.Labeller
    paths = sorted((shared / "coco-sample/val2017").glob("*.jpg"))[:3]
    write_files(tmp_path / "images", {path.name: path.read_bytes() for path in paths})
    label(tmp_path / "images", "--out", tmp_path / "out", "--format", "coco")

    def get_corners(row):
        x, y, width, height = row["bbox"]
        return x, y, x + width, y + height

    def is_match(a, b):
        overlap = compute_overlap(get_corners(a), get_corners(b))
        union = a["bbox"][2] * a["bbox"][3] + b["bbox"][2] * b["bbox"][3] - overlap
        is_same_image = int(paths[a["image_id"] - 1].stem) == b["image_id"]
        return is_same_image and a["category_id"] == b["category_id"] and overlap > union / 2

    documents = (next(shared.glob(f"coco-sample/**/{kind}_val2017.json")) for kind in ("instances", "stuff"))
    expected = [row for document in documents for row in json.loads(document.read_text())["annotations"]]
    actual = COCO(tmp_path / "out/annotations/instances_train.json").anns.values()
    matched_ids = [a["category_id"] for a in actual if any(is_match(a, b) for b in expected)]
    assert len(matched_ids) > len(actual) / 2 and min(matched_ids) <= 90 < max(matched_ids)
