"""COCO's average precision of a detector's boxes, for YOLOScore and box AP."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from eval.results.samples import PathsByName, Region, Samples
from eval.scoring.average_precision import SIZE_RANGES, THING_IDS, THINGS, Evaluation, Rows
from eval.scoring.intervals import PERCENT, assign_groups, estimate_interval
from eval.scoring.metric import NotApplicableError
from layoutdiff import InputError
from layoutdiff.data.published.coco_stuff import drop_segmentation
from layoutdiff.io.parsing import read_json
from layoutdiff.io.threads import map_files
from layoutdiff.layout import Box

if TYPE_CHECKING:
    from layoutdiff.perception.detector import Detection

type Detect = Callable[[list[Image.Image]], list[list[Detection]]]


def _make_row(image_id: int, category: int, box: Box, size: tuple[int, int]) -> dict[str, Any]:
    x0, y0, x1, y1 = (v * side for v, side in zip(box, size * 2, strict=True))
    bbox, area = [x0, y0, x1 - x0, y1 - y0], (box[2] - box[0]) * (box[3] - box[1])
    return {"image_id": image_id, "category_id": category, "bbox": bbox, "area": area, "iscrowd": 0}


def get_layout_ground_truth(samples: Samples) -> Rows:
    """The objects of the layouts that are COCO things."""
    rows = [
        _make_row(image_id, category, item.box, annotation.size)
        for image_id, annotation in enumerate(samples.annotations.values())
        for item in annotation.layout
        if (category := THINGS.find_id(item.label))
    ]
    if not rows:
        raise NotApplicableError("the layouts contain none of COCO's 80 thing classes")
    return rows


def read_ground_truth(samples: Samples, path: Path) -> Rows:
    """Every annotation that a COCO file has for the samples' real images."""
    document = read_json(path, drop_segmentation)
    sizes = [annotation.size for annotation in samples.annotations.values()]
    try:
        ids = {Path(image["file_name"]).stem: image["id"] for image in document["images"]}
        indices = {ids[Path(a.filename).stem]: index for index, a in enumerate(samples.annotations.values())}
        rows = [  # a missing field must fail here, and not after hours of detection
            {key: row[key] for key in ("category_id", "bbox", "iscrowd")}
            | {"image_id": (index := indices[row["image_id"]])}
            | {"area": row["bbox"][2] * row["bbox"][3] / math.prod(sizes[index])}
            for row in document["annotations"]
            if row["image_id"] in indices
        ]
    except (LookupError, TypeError) as error:
        raise InputError(f"{path} is not the COCO file of these images: {error} is missing") from None
    if not any(row["category_id"] in THING_IDS for row in rows):
        raise InputError(f"{path} has no annotation of a COCO thing class for these images")
    return rows


def detect_objects(detect: Detect, samples: Samples, paths: PathsByName, batch_size: int) -> Rows:
    """Boxes at the original images' scale, unclipped."""
    regions, detections = [Region(paths[name]) for name in samples.annotations], []
    for batch in batched(tqdm(regions, "detecting", disable=None, leave=False), batch_size):
        detections += detect(map_files(Region.load, batch, "reading"))
    return [
        _make_row(image_id, category, box, annotation.size) | {"score": score}
        for image_id, annotation in enumerate(samples.annotations.values())
        for category, score, box in detections[image_id]
    ]


def score_repeats(
    detect: Detect, samples: Samples, ground_truths: dict[str, Rows], batch_size: int = 1
) -> dict[str, Any]:
    """Each repeat is scored separately: pooled under one id, repeats are each other's false positives.

    `ground_truths` maps a prefix for the result's keys to a ground truth.
    """
    image_sets = [*samples.repeats, samples.real_by_name]
    groups = assign_groups(samples, [samples.repeats[0][name] for name in samples.annotations])
    evaluations: dict[str, list[Evaluation]] = {prefix: [] for prefix in ground_truths}
    for paths in image_sets:
        detections = detect_objects(detect, samples, paths, batch_size)
        for prefix, ground_truth in ground_truths.items():
            evaluations[prefix].append(Evaluation.from_rows(ground_truth, detections, groups))
    return {
        prefix + key: value
        for prefix, (*repeats, real) in evaluations.items()
        for key, value in summarize_evaluations(repeats, real, ground_truths[prefix], groups).items()
    }


def summarize_evaluations(
    repeats: list[Evaluation], real: Evaluation, ground_truth: Rows, groups: np.ndarray
) -> dict[str, Any]:
    mean = Evaluation(*(np.mean(arrays, axis=0) for arrays in zip(*repeats, strict=True)))
    boxes = [row for row in ground_truth if not row["iscrowd"] and row["category_id"] in THING_IDS]

    def summarize_subset(count: int, **subset: int) -> dict[str, float]:
        return {"value": mean.get_ap(**subset), "real": real.get_ap(**subset), "boxes": count}

    return {
        "ap": mean.get_ap(),
        "interval": estimate_interval(mean.get_ap(), mean.without_group.item, groups, bounds=PERCENT),
        "ap50": mean.get_ap(threshold=0),
        "ap75": mean.get_ap(threshold=5),
        "real": real.get_ap(),
        "ap_by_repeat": [evaluation.get_ap() for evaluation in repeats],
        "by_size": {
            name: summarize_subset(count, size=index)
            for index, (name, (low, high)) in enumerate(SIZE_RANGES.items())
            if index and (count := sum(low <= row["area"] <= high for row in boxes))
        },
        "by_class": {
            THINGS.names[category - 1]: summarize_subset(count, category=THING_IDS.index(category))
            for category, count in Counter(row["category_id"] for row in boxes).most_common()
        },
    }
