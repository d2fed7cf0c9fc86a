"""The class ids of a data set's own files, so that an export can be merged with them."""

from collections.abc import Sequence
from posixpath import dirname

from layoutdiff.data import LayoutDataset
from layoutdiff.data.custom.detection import classify_files
from layoutdiff.data.custom.formats.yolo.config import ConfigFinder
from layoutdiff.data.custom.geometry import parse_numbers
from layoutdiff.data.directory import DatasetDirectory
from layoutdiff.data.report import Report
from layoutdiff.data.splits import infer_split
from layoutdiff.layout.vocabulary import normalize_label
from layoutdiff.synthesis.settings import Format


def choose_class_ids(datasets: Sequence[LayoutDataset], output_format: Format) -> dict[int, str]:
    """The source's ids if the formats are the same, and otherwise its order. Other labels follow."""
    training, first_id = datasets[0], 0 if output_format == "yolo" else 1
    names = _read_class_ids(training)
    if training.report.protocol != output_format:
        names = dict(enumerate(names.values(), first_id))
    known_labels = set(map(normalize_label, names.values()))
    for label in (label for dataset in datasets for label in dataset.vocabulary.names if label):
        if normalize_label(label) not in known_labels:
            known_labels.add(normalize_label(label))
            names[max(names, default=first_id - 1) + 1] = label
    return names


def _read_class_ids(training: LayoutDataset) -> dict[int, str]:
    """Sorted by id. Only YOLO and COCO have ids."""
    directory, names = DatasetDirectory(training.root), {}
    if training.report.protocol == "yolo":
        files = [file for file, name in classify_files(directory).items() if name == "yolo"]
        file = min(files, key=lambda file: infer_split(file) not in (None, "train"), default="")
        classes = ConfigFinder(directory, Report("yolo", "train")).find_classes(dirname(file))
        names = {int(class_id): name for class_id, name in classes.names.items()}
    elif training.report.protocol == "coco":
        for file, name in classify_files(directory).items():
            if name == "coco" and infer_split(file) in (None, "train") and not names:
                document = directory.read_json(file)
                categories = document.get("categories", []) if isinstance(document, dict) else []
                ids = parse_numbers(category["id"] for category in categories)  # 7, 7.0 or "7"
                rows = zip(ids, categories, strict=True)
                names = {int(i): str(category["name"] or "") for i, category in rows if i.is_integer()}
    return {
        class_id: " ".join(name.split()) or f"unused-{class_id}" for class_id, name in sorted(names.items())
    }
