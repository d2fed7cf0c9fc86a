"""A detection data set on disk, in the directory structure that Ultralytics and pycocotools expect:

    images/SPLIT/NAME.png    yolo: labels/SPLIT/NAME.txt, data.yaml    coco: annotations/instances_SPLIT.json

An image is annotated once, so a resumed job keeps the corrections that a user has made.
"""

import json
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, Self

import yaml

from layoutdiff.data.directory import translate_schema_errors
from layoutdiff.io.files import atomic_write, write_text
from layoutdiff.io.images import load_image, open_image, read_image_header
from layoutdiff.io.parsing import read_json
from layoutdiff.io.png import save_png
from layoutdiff.layout import Layout
from layoutdiff.layout.vocabulary import normalize_label

COPIED_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png"}
MAX_STEM_BYTES = 200


class DatasetWriter(ABC):
    """The annotation files are complete after `flush`, or on leaving a `with` block."""

    def __init__(
        self, directory: Path, class_names: Mapping[int, str], splits: Sequence[str], description: str
    ) -> None:
        self.directory, self.class_names, self.description = directory, class_names, description
        self.class_ids = {normalize_label(name): i for i, name in reversed(list(class_names.items()))}
        for split in splits:
            (directory / "images" / split).mkdir(parents=True, exist_ok=True)
        self._open_splits(splits)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def add_real_image(
        self, source: Path, split: str, stem: str, layout: Layout, as_stored: bool = False
    ) -> None:
        """The file itself if every loader reads it alike, and otherwise an upright RGB PNG."""
        with open_image(source) as image:
            suffix = COPIED_SUFFIXES.get(image.format or "") if image.mode in ("RGB", "L") else None
        is_copied = suffix and read_image_header(source).orientation == 1
        path = self.directory / "images" / split / f"{stem}{suffix if is_copied else '.png'}"
        if is_copied:
            with atomic_write(path) as temporary_path:
                shutil.copyfile(source, temporary_path)
        else:
            save_png(load_image(source, as_stored=as_stored), path)
        self.add_annotations(path, layout)

    @abstractmethod
    def add_annotations(self, image_path: Path, layout: Layout) -> None:
        """`image_path` is an upright image in images/SPLIT."""

    @abstractmethod
    def has_annotations(self, split: str, stem: str) -> bool: ...

    @abstractmethod
    def remove_annotations(self, split: str, stems: Collection[str]) -> None: ...

    @abstractmethod
    def flush(self) -> None: ...

    @abstractmethod
    def _open_splits(self, splits: Sequence[str]) -> None: ...


class YoloWriter(DatasetWriter):
    def add_annotations(self, image_path: Path, layout: Layout) -> None:
        lines = []
        for item in layout:
            x0, y0, x1, y1 = item.box
            values = " ".join(f"{value:.6f}" for value in ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0))
            lines.append(f"{self.class_ids[normalize_label(item.label)]} {values}\n")
        write_text(self._get_label_path(image_path.parent.name, image_path.stem), "".join(lines))

    def has_annotations(self, split: str, stem: str) -> bool:
        return self._get_label_path(split, stem).exists()

    def remove_annotations(self, split: str, stems: Collection[str]) -> None:
        for stem in stems:
            self._get_label_path(split, stem).unlink(missing_ok=True)

    def flush(self) -> None:
        """Each label file is complete already."""

    def _open_splits(self, splits: Sequence[str]) -> None:
        if (path := self.directory / "data.yaml").exists():
            return
        # Without `path`, Ultralytics resolves these from the file's directory, so the set can be moved.
        text = f"# {self.description}\n" + "".join(f"{split}: images/{split}\n" for split in splits)
        if "val" not in splits:
            text += "val: images/train  # Ultralytics requires this key; set it to held-out real images\n"
        names = {i: self.class_names.get(i, f"unused-{i}") for i in range(max(self.class_names) + 1)}
        write_text(path, text + yaml.safe_dump({"names": names}, allow_unicode=True))

    def _get_label_path(self, split: str, stem: str) -> Path:
        return self.directory / "labels" / split / f"{stem}.txt"


class CocoWriter(DatasetWriter):
    def add_annotations(self, image_path: Path, layout: Layout) -> None:
        split, (width, height) = image_path.parent.name, read_image_header(image_path).stored_size
        document, image_id = self._documents[split], next(self._image_ids)
        document["images"].append(
            {"id": image_id, "file_name": image_path.name, "width": width, "height": height}
        )
        for item in layout:
            x0, y0, x1, y1 = item.box
            box = [round(v, 3) for v in (x0 * width, y0 * height, (x1 - x0) * width, (y1 - y0) * height)]
            document["annotations"].append(
                {
                    "id": next(self._annotation_ids),
                    "image_id": image_id,
                    "category_id": self.class_ids[normalize_label(item.label)],
                    "bbox": box,
                    "area": round(box[2] * box[3], 3),
                    "iscrowd": 0,
                }
            )
        self._stems.add((split, image_path.stem))
        self._modified_splits.add(split)

    def has_annotations(self, split: str, stem: str) -> bool:
        return (split, stem) in self._stems

    def remove_annotations(self, split: str, stems: Collection[str]) -> None:
        document = self._documents[split]
        if image_ids := {row["id"] for row in document["images"] if Path(row["file_name"]).stem in stems}:
            for key, field in (("images", "id"), ("annotations", "image_id")):
                document[key] = [row for row in document[key] if row[field] not in image_ids]
            self._stems -= {(split, stem) for stem in stems}
            self._modified_splits.add(split)

    def flush(self) -> None:
        while self._modified_splits:
            split = self._modified_splits.pop()
            write_text(self._get_path(split), json.dumps(self._documents[split]) + "\n")

    def _open_splits(self, splits: Sequence[str]) -> None:
        self._documents = {split: self._read_document(split) for split in splits}
        self._modified_splits = set[str]()
        with translate_schema_errors(self.directory / "annotations", "coco"):
            self._stems = {
                (split, Path(image["file_name"]).stem)
                for split, document in self._documents.items()
                for image in document["images"]
            }
            # From 1, since pycocotools' evaluation takes an annotation with id 0 for no match.
            self._image_ids, self._annotation_ids = (
                count(1 + max((row["id"] for d in self._documents.values() for row in d[key]), default=0))
                for key in ("images", "annotations")
            )

    def _read_document(self, split: str) -> dict[str, Any]:
        if (path := self._get_path(split)).exists():
            return read_json(path)
        categories = [{"id": class_id, "name": name} for class_id, name in self.class_names.items()]
        info = {"description": self.description}
        return {"info": info, "licenses": [], "images": [], "annotations": [], "categories": categories}

    def _get_path(self, split: str) -> Path:
        return self.directory / "annotations" / f"instances_{split}.json"


WRITERS: dict[str, type[DatasetWriter]] = {"yolo": YoloWriter, "coco": CocoWriter}


def make_unique_stems(paths: Iterable[Path], prefix: str = "") -> list[str]:
    """Portable file stems that differ even on a case-insensitive file system."""
    stems, used_stems = [], set[str]()
    for path in paths:
        stem = re.sub(r"[^\w.-]+", "_", prefix + path.stem).encode()[:MAX_STEM_BYTES].decode(errors="ignore")
        candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
        stems.append(next(name for name in candidates if normalize_label(name) not in used_stems))
        used_stems.add(normalize_label(stems[-1]))
    return stems
