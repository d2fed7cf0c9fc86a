"""COCO-Stuff, by the paper's filter."""

from collections import defaultdict
from typing import Any, NamedTuple

from layoutdiff.data.dataset import Annotation, Record
from layoutdiff.data.directory import DatasetDirectory
from layoutdiff.data.published.paper import clip_box, compare_with_paper, resolve_image_file
from layoutdiff.data.report import Report
from layoutdiff.errors import InputError
from layoutdiff.layout.class_names import COCO_STUFF, LAST_COCO_THING
from layoutdiff.layout.vocabulary import Vocabulary

MIN_AREA = 0.02
MIN_SIDE = 0.02  # in pixels: the authors use the area's fraction for this too
OTHER_CLASS_ID = 183
IDS_2048_FILE = "image_ids_layout2i_2048.txt"


class CocoObject(NamedTuple):
    class_id: int
    bbox: list[float]  # x, y, width, height in pixels
    box_area: float  # as a fraction of the image
    mask_area: float  # likewise; the box's, if the file has no `area`


class CocoImage(NamedTuple):
    id: int
    file: str
    size: tuple[int, int]
    objects: list[CocoObject]
    has_stuff: bool  # which may be of the class `other` only


def read_records(directory: DatasetDirectory, report: Report) -> tuple[list[Record], Vocabulary]:
    is_2048 = report.protocol == "coco-stuff-2048"
    if is_2048 and report.split != "test":
        raise InputError("the protocol coco-stuff-2048 has only a test split")
    subset = "train" if report.split == "train" else "val"

    images = apply_paper_filter(read_images(directory, subset, with_crowds=is_2048), report)
    listed_ids = _read_id_list(directory, IDS_2048_FILE if is_2048 else f"{subset}-ids.txt", report)
    records = []
    for image in images:
        if listed_ids is None or image.id in listed_ids:
            records.append(create_record(directory, image))
        else:
            report.add_skipped("image outside the id list", image.id)

    records = records[-2048:] if is_2048 else records
    compare_with_paper(report, len(records))
    return records[:1024] if report.split == "val" else records, Vocabulary(COCO_STUFF)


def read_images(directory: DatasetDirectory, subset: str, with_crowds: bool = False) -> list[CocoImage]:
    """Every image of train2017 or val2017, with its things and then its stuff."""
    things = directory.read_json(directory.require_file(f"instances_{subset}2017.json"), drop_segmentation)
    stuff = directory.read_json(directory.require_file(f"stuff_{subset}2017.json"), drop_segmentation)
    ids_with_stuff = {a["image_id"] for a in stuff["annotations"]}
    annotations_by_image = defaultdict(list)
    for a in things["annotations"] + stuff["annotations"]:
        is_crowd = a["category_id"] <= LAST_COCO_THING and a["iscrowd"]
        if a["category_id"] != OTHER_CLASS_ID and (with_crowds or not is_crowd):
            annotations_by_image[a["image_id"]].append(a)

    images = []
    for image in things["images"]:
        size, pixel_count, objects = (image["width"], image["height"]), image["width"] * image["height"], []
        for a in annotations_by_image[image["id"]]:
            box_area = a["bbox"][2] * a["bbox"][3]
            areas = box_area / pixel_count, a.get("area", box_area) / pixel_count
            objects.append(CocoObject(a["category_id"], a["bbox"], *areas))
        file = f"{subset}2017/{image['file_name']}"
        images.append(CocoImage(image["id"], file, size, objects, image["id"] in ids_with_stuff))
    return images


def drop_segmentation(fields: dict[str, Any]) -> dict[str, Any]:
    """Masks are nine tenths of a COCO file, and unused."""
    fields.pop("segmentation", None)
    return fields


def apply_paper_filter(images: list[CocoImage], report: Report) -> list[CocoImage]:
    selected = []
    for image in images:
        large_objects = [item for item in image.objects if item.box_area > MIN_AREA]
        if not image.has_stuff:
            report.add_skipped("image without stuff", image.id)
        elif not 3 <= len(large_objects) <= 8:
            report.add_skipped("image without 3 to 8 large objects", image.id)
        else:
            selected.append(image._replace(objects=large_objects))
    return selected


def create_record(directory: DatasetDirectory, image: CocoImage) -> Record:
    boxes = ((item.class_id, clip_box(item.bbox, image.size, MIN_SIDE)) for item in image.objects)
    annotations = [Annotation(str(COCO_STUFF[class_id - 1]), box) for class_id, box in boxes if box]
    return Record(str(image.id), resolve_image_file(directory, image.file), image.size, annotations)


def _read_id_list(directory: DatasetDirectory, name: str, report: Report) -> set[int] | None:
    if path := directory.find_file(name):
        return {int(word) for word in directory.read_text(path).split()}
    report.notes.append(f"{name} is missing, so images are not limited to the paper's list")
    return None
