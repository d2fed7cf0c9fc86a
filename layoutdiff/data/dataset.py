"""Images with layouts, independent of the annotation format.

The index is two structured arrays, so that it loads quickly and forked data loader workers share it.
Python objects would be copied into each worker as their reference counts changed.
"""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from layoutdiff.data.report import Report
from layoutdiff.data.views import View
from layoutdiff.errors import InputError
from layoutdiff.io.digests import hash_files
from layoutdiff.io.files import atomic_write
from layoutdiff.io.images import load_image
from layoutdiff.layout import Box, Layout, LayoutObject
from layoutdiff.layout.vocabulary import Vocabulary, normalize_label

PUBLISHED_PROTOCOLS = (
    "coco-stuff",
    "coco-stuff-2048",
    "coco-stuff-holdout",
    "coco-stuff-all",
    "visual-genome",
)
NAME_ERRORS = "surrogateescape"  # a zip file from Windows can have file names that are not UTF-8


class Annotation(NamedTuple):
    label: str
    box: Box
    preferred: bool = False  # selected first when an image has more objects than a model has slots


class Record(NamedTuple):
    """One image, as a reader returns it."""

    id: str
    file: str  # relative to the data set's root
    size: tuple[int, int]
    annotations: list[Annotation]


@dataclass(frozen=True)
class LayoutDataset:
    root: Path
    vocabulary: Vocabulary
    report: Report
    image_rows: np.ndarray  # one row per image: id, file, size, and the start and stop of its object rows
    object_rows: np.ndarray  # one row per object: label (a class id), box, preferred

    @classmethod
    def from_records(
        cls, root: Path, records: Iterable[Record], report: Report, vocabulary: Vocabulary | None
    ) -> Self:
        """Without `vocabulary`, the classes are the labels that occur, sorted."""
        images, annotations = list[tuple](), list[Annotation]()
        for record in records:
            names = record.id.encode(errors=NAME_ERRORS), record.file.encode(errors=NAME_ERRORS)
            images.append((*names, record.size, len(annotations), len(annotations) + len(record.annotations)))
            annotations += record.annotations

        labels = dict.fromkeys(annotation.label for annotation in annotations)
        if vocabulary is None:
            first_spellings = {normalize_label(label): label for label in reversed(labels)}
            vocabulary = Vocabulary(sorted(first_spellings.values(), key=normalize_label))
        class_ids = {label: vocabulary.find_id(label) for label in labels}
        id_type, file_type = (f"S{max((len(image[i]) for image in images), default=1)}" for i in (0, 1))
        image_type = [("id", id_type), ("file", file_type), ("size", "2i4"), ("start", "i8"), ("stop", "i8")]
        object_type = [("label", "i4"), ("box", "4f8"), ("preferred", "?")]
        objects = [(class_ids[label], box, preferred) for label, box, preferred in annotations]
        return cls(root, vocabulary, report, np.array(images, image_type), np.array(objects, object_type))

    def save_index(self, path: Path) -> None:
        metadata = json.dumps({"names": self.vocabulary.names, "report": vars(self.report)})
        with atomic_write(path) as temporary_path:
            np.savez(temporary_path, metadata=metadata, images=self.image_rows, objects=self.object_rows)

    @classmethod
    def load_index(cls, root: Path, path: Path) -> Self:
        with path.open("rb") as file, np.load(file) as arrays:
            metadata = json.loads(arrays["metadata"].item())
            vocabulary, report = Vocabulary(metadata["names"]), Report(**metadata["report"])
            return cls(root, vocabulary, report, arrays["images"], arrays["objects"])

    def __len__(self) -> int:
        return len(self.image_rows)

    def __getitem__(self, index: int) -> tuple[Image.Image, Layout]:
        return self.load_image(index), self.get_layout(index)

    @property
    def is_published(self) -> bool:
        """True for COCO-Stuff and Visual Genome, and false for a custom data set."""
        return self.report.protocol in PUBLISHED_PROTOCOLS

    @property
    def object_counts(self) -> np.ndarray:
        return self.image_rows["stop"] - self.image_rows["start"]

    def get_id(self, index: int) -> str:
        return self.image_rows["id"][index].decode(errors=NAME_ERRORS)

    def get_path(self, index: int) -> Path:
        return self.root / self.image_rows["file"][index].decode(errors=NAME_ERRORS)

    def get_size(self, index: int) -> tuple[int, int]:
        width, height = self.image_rows["size"][index].tolist()
        return width, height

    def load_image(self, index: int, min_side: int | None = None) -> Image.Image:
        # The published boxes and scores refer to the stored pixels, whatever the EXIF and ICC metadata say.
        return load_image(self.get_path(index), min_side, as_stored=self.is_published)

    def get_layout(
        self,
        index: int,
        limit: int | None = None,
        rng: np.random.Generator | None = None,
        view: View | None = None,
    ) -> Layout:
        """At most `limit` objects. Without `rng`, the selection is seeded by the image's id.

        As in the authors' loader, `view` crops first, and the selection is among the objects that remain.
        """
        rows = self._get_object_rows(index)
        if view:
            rows = rows[np.array([view.contains_center(box) for box in rows["box"].tolist()], bool)]
        if limit is not None and len(rows) > limit:
            rng = rng or np.random.default_rng(zlib.crc32(self.image_rows["id"][index]))
            rows = rows[np.sort(np.argsort(rng.random(len(rows)) - rows["preferred"])[:limit])]
        labels = [str(self.vocabulary.names[class_id - 1]) for class_id in rows["label"]]
        layout = Layout(list(map(LayoutObject, labels, rows["box"].tolist())))
        return view.transform_layout(layout) if view else layout

    def get_class_ids(self, index: int) -> set[int]:
        return set(self._get_object_rows(index)["label"].tolist())

    def count_images_per_class(self) -> Counter[int]:
        return Counter(class_id for index in range(len(self)) for class_id in self.get_class_ids(index))

    def select_images(self, indices: Sequence[int], reason: str | None = None) -> Self:
        """A subset. With `reason`, the other images are reported as skipped."""
        excluded = np.setdiff1d(np.arange(len(self)), indices)
        if not len(excluded):
            return self
        report = replace(self.report, is_paper_split=False, skipped=dict(self.report.skipped))
        if reason:
            report.add_skipped(reason, self.get_path(excluded[0]).name, len(excluded))
        return replace(self, image_rows=self.image_rows[np.array(indices, int)], report=report)

    def subsample(self, count: int) -> Self:
        """At most `count` images, at evenly spaced indices."""
        return self.select_images(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int).tolist())

    def filter_existing_images(self) -> Self:
        """The published data sets can be indexed from their annotations alone, so files may be missing."""
        indices = [index for index in range(len(self)) if self.get_path(index).is_file()]
        return self.select_images(indices, "missing image")

    def filter_by_vocabulary(self, vocabulary: Vocabulary) -> Self:
        """The images all of whose labels are in `vocabulary`."""
        known_ids = {
            i for i, name in enumerate(self.vocabulary.names, 1) if name and vocabulary.find_id(name)
        }
        indices = [index for index in range(len(self)) if self.get_class_ids(index) <= known_ids]
        return self.select_images(indices, "image with a class outside the model's")

    def require_nonempty(self) -> Self:
        if not len(self):
            problem = f"{self.root} has no usable images in the {self.report.split} split"
            raise InputError("; ".join([problem, *self.report.format_lines()]))
        return self

    def compute_fingerprint(self) -> str:
        """A digest of the layouts and relative file names. Stored runs depend on its value."""
        parts = [self.image_rows.tobytes(), self.object_rows.tobytes(), repr(self.vocabulary.names).encode()]
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    def hash_images(self) -> list[str]:
        """The SHA-256 of each image file."""
        return hash_files(map(self.get_path, range(len(self))))

    def format_summary(self, limit: int | None = None) -> str:
        report = self.report
        lines = [
            f"{report.protocol}, {report.split}: {len(self):,} images, {self.object_counts.sum():,} objects, "
            f"{len(self.count_images_per_class())} classes"
        ]
        if self.is_published:
            lines.append(f"this is {'' if report.is_paper_split else 'NOT '}the paper's full split")
        if limit and (dense_count := (self.object_counts > limit).sum()):
            lines.append(f"{dense_count:,} images have over {limit} objects, of which {limit} are sampled")
        return "\n  ".join(lines + report.format_lines())

    def _get_object_rows(self, index: int) -> np.ndarray:
        return self.object_rows[self.image_rows["start"][index] : self.image_rows["stop"][index]]
