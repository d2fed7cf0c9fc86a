"""The paper's data sets, COCO-Stuff and Visual Genome, with the paper's filters."""

from layoutdiff.data.directory import DatasetDirectory
from layoutdiff.data.published import coco_holdout, coco_stuff, visual_genome

READERS = {
    "coco-stuff": coco_stuff.read_records,
    "coco-stuff-2048": coco_stuff.read_records,
    "coco-stuff-holdout": coco_holdout.read_records,
    "coco-stuff-all": coco_holdout.read_records,
    "visual-genome": visual_genome.read_records,
}


def detect_protocol(directory: DatasetDirectory) -> str | None:
    if directory.find_files(r"stuff_(?:train|val)2017\.json"):
        return "coco-stuff"
    if directory.find_files(r"(?:^|/)(?:relationships\.json|(?:train|val|test)\.h5)"):
        return "visual-genome"
    return None
