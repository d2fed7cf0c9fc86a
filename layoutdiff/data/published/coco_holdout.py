"""Two protocols that split COCO-Stuff's train2017 by image id. They are not the paper's.

An image whose id is a multiple of HOLDOUT_MODULUS is never in the train split. The protocols share their
test split, and differ in the layouts of the other two:

- `coco-stuff-holdout` has the paper's filter.
- `coco-stuff-all` has nearly every image, with its small objects. The starter is trained on it.
"""

from layoutdiff.data.dataset import Record
from layoutdiff.data.directory import DatasetDirectory
from layoutdiff.data.published.coco_stuff import CocoImage, apply_paper_filter, create_record, read_images
from layoutdiff.data.report import Report
from layoutdiff.layout.class_names import COCO_STUFF, LAST_COCO_THING
from layoutdiff.layout.vocabulary import Vocabulary

HOLDOUT_MODULUS, TEST_SIZE = 50, 1024
MAX_THINGS, MIN_THING_AREA = 13, 0.001
MAX_STUFF, MIN_STUFF_AREA = 7, 0.02


def read_records(directory: DatasetDirectory, report: Report) -> tuple[list[Record], Vocabulary]:
    is_training = report.split == "train"
    images = sorted(read_images(directory, "train"), key=lambda image: image.id)
    images = [image for image in images if bool(image.id % HOLDOUT_MODULUS) == is_training]
    if not is_training:
        test_images = apply_paper_filter(images, Report(report.protocol, "test"))[:TEST_SIZE]
        test_ids = {image.id for image in test_images}
        images = [image for image in images if (image.id in test_ids) == (report.split == "test")]

    is_filtered = report.protocol == "coco-stuff-holdout" or report.split == "test"
    images = apply_paper_filter(images, report) if is_filtered else _apply_starter_filter(images, report)
    return [create_record(directory, image) for image in images], Vocabulary(COCO_STUFF)


def _apply_starter_filter(images: list[CocoImage], report: Report) -> list[CocoImage]:
    """An image with too many things is skipped, since an unlabelled thing teaches the model to add some."""
    selected = []
    for image in images:
        things = [o for o in image.objects if o.class_id <= LAST_COCO_THING and o.box_area >= MIN_THING_AREA]
        stuff = [o for o in image.objects if o.class_id > LAST_COCO_THING and o.mask_area >= MIN_STUFF_AREA]
        stuff.sort(key=lambda item: -item.mask_area)
        if len(things) > MAX_THINGS:
            report.add_skipped(f"image with over {MAX_THINGS} things", image.id)
        elif not things and not stuff:
            report.add_skipped("image without objects", image.id)
        else:
            selected.append(image._replace(objects=things + stuff[:MAX_STUFF]))
    return selected
