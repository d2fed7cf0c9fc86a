import json
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from layoutdiff import Layout
from layoutdiff.data import load_dataset
from layoutdiff.synthesis import generation, job
from layoutdiff.synthesis.verifier import EMPTY, Verifier
from tests.helpers import create_tiny_pipeline, run_python, run_torchrun
from tests.layoutdiff.data.builders import IMAGE, make_coco, write_files
from tests.layoutdiff.synthesis.helpers import (
    SIZE,
    encode_colors,
    list_layouts,
    read_files,
    read_generated_objects,
    synthesize,
)


@pytest.fixture(scope="module")
def options(squares_model):
    return ["--model", squares_model, "--threshold", 0, "--count", 3]


@pytest.fixture(scope="module")
def outputs(squares, options, tmp_path_factory):
    root = tmp_path_factory.mktemp("outputs")
    synthesize(squares.root, root / "yolo", *options)
    synthesize(squares.root, root / "coco", *options, "--format", "coco")
    synthesize(squares.root, root / "with-real", *options, "--include-real")
    return root


def test_ultralytics_loads_the_set(outputs, tmp_path):
    directories = [shutil.copytree(outputs / name, tmp_path / name) for name in ("yolo", "with-real")]
    environment = os.environ | {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(tmp_path)}
    paths = [directory / "data.yaml" for directory in directories]
    result = run_python("-m", "tests.layoutdiff.synthesis.ultralytics_loader", *paths, env=environment)
    assert result.returncode == 0, result.stderr
    generated, with_real = json.loads(result.stdout.splitlines()[-1])

    expected = read_generated_objects(outputs / "yolo")
    assert list(generated["train"]) == list(expected) and len(expected) == 3
    for name, row in generated["train"].items():
        assert (tuple(row["size"]), row["labels"]) == (SIZE, [item["label"] for item in expected[name]])
        center, size = np.hsplit(np.array(row["boxes"]), 2)
        corners = np.hstack([center - size / 2, center + size / 2])
        assert np.allclose(corners, [item["box"] for item in expected[name]], atol=1e-5)
    assert len(with_real["train"]) == 8 + 3
    assert with_real["val"] == {"real-a.jpg": {"size": [80, 80], "labels": ["bus"], "boxes": [[0.5] * 4]}}


def test_pycocotools_loads_the_set(outputs):
    coco, detections = COCO(outputs / "coco/annotations/instances_train.json"), []
    class_ids = {category["name"]: category["id"] for category in coco.cats.values()}
    for image_id, image in coco.imgs.items():
        assert Image.open(outputs / "coco/images/train" / image["file_name"]).size == SIZE
        assert (image["width"], image["height"]) == SIZE
        for item in Layout(read_generated_objects(outputs / "coco")[image["file_name"]]):
            x0, y0, x1, y1 = item.to_pixels(*SIZE)
            fields = {"bbox": [x0, y0, x1 - x0, y1 - y0], "category_id": class_ids[item.label], "score": 1}
            detections.append({"image_id": image_id, **fields})
    evaluator = COCOeval(coco, coco.loadRes(detections), "bbox")
    evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
    assert len(coco.imgs) == 3 and evaluator.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("name", ["yolo", "coco"])
def test_the_set_has_training_classes_only_and_is_a_data_set(outputs, name):
    labels = [[item.label for item in layout] for layout in list_layouts(outputs / name)]
    assert labels == [[o["label"] for o in row] for row in read_generated_objects(outputs / name).values()]
    assert {label for row in labels for label in row} == {"cow", "zebra"}


def test_an_image_is_marked_as_generated(outputs):
    image = Image.open(outputs / "yolo/images/train/generated-000000.png")
    assert json.loads(image.info["layoutdiff"])["generated"] is True
    attributes = ElementTree.fromstring(image.info["xmp"])[0][0].attrib
    source_type = attributes["{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}DigitalSourceType"]
    assert source_type == "http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia"


def test_yolo_class_ids_are_the_sources(outputs):
    for name, objects in read_generated_objects(outputs / "yolo").items():
        lines = (outputs / "yolo/labels/train" / name).with_suffix(".txt").read_text().splitlines()
        assert [line[0] for line in lines] == [{"zebra": "0", "cow": "2"}[o["label"]] for o in objects]


def test_coco_class_ids_are_the_sources_and_any_size_is_kept(options, tmp_path):
    document = make_coco("a.png", category=7.0).replace("hot dog", "Cow ")
    data = write_files(tmp_path / "data", {"a.json": document, "a.png": IMAGE})
    synthesize(data, tmp_path / "out", *options, "--format", "coco", "--count", 1)
    coco = COCO(tmp_path / "out/annotations/instances_train.json")
    assert coco.cats[7]["name"] == "Cow"
    assert {annotation["category_id"] for annotation in coco.anns.values()} == {7}
    assert Image.open(tmp_path / "out/images/train/generated-000000.png").size == (80, 40)


@pytest.mark.parametrize("name", ["yolo", "coco"])
def test_an_interrupted_job_resumes_to_the_same_files(squares, options, outputs, tmp_path, monkeypatch, name):
    def save_two_samples(image, path):
        if path.stem.endswith("2"):
            raise KeyboardInterrupt
        save_sample(image, path)

    save_sample = job.save_sample
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(job, "save_sample", save_two_samples)
        synthesize(squares.root, tmp_path, *options, "--format", name)
    assert len(list_layouts(tmp_path)) == 2
    inode = (path := tmp_path / "images/train/generated-000000.png").stat().st_ino
    synthesize(squares.root, tmp_path, *options, "--format", name)
    assert read_files(tmp_path) == read_files(outputs / name) and path.stat().st_ino == inode


def test_corrected_labels_are_kept_unless_their_image_is_deleted(squares, options, outputs, tmp_path):
    directory = shutil.copytree(outputs / "yolo", tmp_path / "out")
    corrections = {f"labels/train/generated-00000{index}.txt": b"0 0.5 0.5 1 1\n" for index in (0, 1)}
    write_files(directory, corrections)
    (directory / "images/train/generated-000001.png").unlink()
    synthesize(squares.root, directory, *options)
    assert read_files(directory) == read_files(outputs / "yolo") | dict(list(corrections.items())[:1])


def test_torchrun_writes_the_same_files(squares, options, outputs, tmp_path):
    result = run_torchrun(
        "-m", "layoutdiff", "synthesize", squares.root, "--out", tmp_path, "--steps", 1, *options
    )
    assert result.returncode == 0, result.stderr
    assert read_files(tmp_path) == read_files(outputs / "yolo")


def test_the_seed_changes_the_layouts(squares, options, outputs, tmp_path):
    synthesize(squares.root, tmp_path, *options, "--seed", 1, "--count", 1)
    assert list_layouts(tmp_path)[0] not in list_layouts(outputs / "yolo")


def test_a_model_whose_boxes_all_fail_is_reported(squares, options, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "load_crop_encoder", lambda device: encode_colors)
    monkeypatch.setattr(generation, "REPAIR_ROUNDS", 0)
    monkeypatch.setattr(Verifier, "classify_boxes", lambda self, image, objects: [EMPTY] * len(objects))
    with pytest.raises(SystemExit, match=r"rejected 2 layouts in a row; see .*report.md"):
        synthesize(squares.root, tmp_path, *options, "--threshold", 0.5, "--attempts", 2)
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert re.search(r"\| zebra \| 16 \| 0 \| \d+ \| 100.0% \| 100.0% \| 0.0% \| 0.0% \|", report)
    assert "Layouts dropped: 2." in report and not read_generated_objects(tmp_path)


def test_a_model_without_the_classes_is_refused(squares, tiny_model, tmp_path):
    with pytest.raises(SystemExit, match=r"does not have the classes \['cow'\].*train finetune"):
        synthesize(squares.root, tmp_path / "out", "--model", tiny_model, "--count", 1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--seed", 1], "was written with seed=0, not 1"),
        (["--count", 2], "--count=2 is too low .* generated-000002.png"),
        (["--count", 0], "--count must be .*, not 0"),
        (["--threshold", 2], "threshold must be .*, not 2"),
    ],
)
def test_a_conflicting_option_changes_nothing(squares, options, outputs, argv, message):
    expected = read_files(outputs / "yolo")
    with pytest.raises(SystemExit, match=message):
        synthesize(squares.root, outputs / "yolo", *options, *argv)
    assert read_files(outputs / "yolo") == expected


def test_the_output_cannot_be_inside_the_data(squares, options):
    with pytest.raises(SystemExit, match="--out must be outside"):
        synthesize(squares.root, squares.root / "more", *options)


def test_a_detail_pass_changes_the_pixels_only(squares, tmp_path):
    create_tiny_pipeline(["cow", "zebra"], side=32).save_pretrained(tmp_path / "model")
    options = ["--model", tmp_path / "model", "--threshold", 0, "--count", 1]
    synthesize(squares.root, tmp_path / "plain", *options)
    synthesize(squares.root, tmp_path / "detail", *options, "--detail")
    plain, detail = (load_dataset(tmp_path / name)[0] for name in ("plain", "detail"))
    assert plain[1] == detail[1] and detail[0].size == SIZE and plain[0].tobytes() != detail[0].tobytes()
