"""A model-labelled data set from a directory of unlabelled images."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from layoutdiff.data import SPLITS
from layoutdiff.data.report import Report
from layoutdiff.data.splits import infer_split
from layoutdiff.errors import InputError, make_unknown_name_error
from layoutdiff.io.digests import hash_file_set
from layoutdiff.io.files import write_json
from layoutdiff.io.images import load_image
from layoutdiff.io.listing import list_images
from layoutdiff.io.output_directory import claim_output_directory, require_same_settings
from layoutdiff.layout.class_names import COCO_STUFF
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.perception.detector import SIDE
from layoutdiff.perception.labeller import Labeller
from layoutdiff.synthesis.settings import Format
from layoutdiff.synthesis.writer import WRITERS, make_unique_stems

MANIFEST_FILE = "labelling.json"
DESCRIPTION = "The boxes are model-labelled: things by DETR, and stuff by a linear probe on DINOv2."
ALL_CLASSES = Vocabulary(COCO_STUFF[:-1])  # without "other"


def label_images(
    image_directory: Path,
    output_directory: Path,
    output_format: Format,
    max_objects: int,
    classes: Sequence[str] = (),
    device: str | None = None,
) -> tuple[int, Report]:
    """Label the images that `output_directory` does not have yet. Returns its image count and a report."""
    class_names, report = _select_classes(classes, output_format), Report(output_format, "all")
    paths, other_paths = list_images(image_directory)
    if not paths:
        raise InputError(f"{image_directory} contains no images")
    if other_paths:
        report.add_skipped("non-image or duplicate file", other_paths[0], len(other_paths))
    splits = [infer_split(str(path.parent.relative_to(image_directory))) or "train" for path in paths]
    splits = splits if "train" in splits else ["train"] * len(paths)

    manifest = {"format_version": 1, "format": output_format, "max_objects": max_objects, "classes": classes}
    manifest["images_sha256"] = hash_file_set(paths)
    with claim_output_directory(output_directory, MANIFEST_FILE) as stored:
        if stored is not None:
            require_same_settings(stored, manifest, output_directory)
        labeller, vocabulary = Labeller(device), Vocabulary(class_names.values())
        write_json(output_directory / MANIFEST_FILE, manifest)
        used_splits, image_count = sorted(set(splits), key=SPLITS.index), 0
        with WRITERS[output_format](output_directory, class_names, used_splits, DESCRIPTION) as writer:
            jobs = list(zip(paths, splits, make_unique_stems(paths), strict=True))
            for path, split, stem in tqdm(jobs, "labelling", unit="image"):
                if not writer.has_annotations(split, stem):
                    try:
                        image = load_image(path, min_side=SIDE)
                    except InputError as error:
                        report.add_skipped("unreadable image", error)
                        continue
                    if not (layout := labeller.propose_layout(image, max_objects, vocabulary)):
                        report.add_skipped("image in which nothing was found", path)
                        continue
                    writer.add_real_image(path, split, stem, layout)
                image_count += 1
    return image_count, report


def _select_classes(classes: Sequence[str], output_format: Format) -> dict[int, str]:
    """The labeller's names by id: COCO's own ids, or for YOLO consecutive ones in the same order."""
    names = {ALL_CLASSES.find_id(label) or 0: label for label in ALL_CLASSES.labels}
    for label in classes:
        if not ALL_CLASSES.find_id(label):
            raise make_unknown_name_error("class", label, ALL_CLASSES.labels)
    selected_ids = set(map(ALL_CLASSES.find_id, classes or ALL_CLASSES.labels))
    names = {class_id: names[class_id] for class_id in sorted(names) if class_id in selected_ids}
    return names if output_format == "coco" else dict(enumerate(names.values()))
