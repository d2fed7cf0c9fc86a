"""Which of a row's files are present, and where the others come from. Nothing here uses the network."""

import shlex
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from layoutdiff.autoencoder.latent import AUTOENCODER_FILES
from layoutdiff.checkpoints.releases import RELEASES, is_cached
from layoutdiff.config import SD_VAE
from layoutdiff.data import load_dataset
from layoutdiff.data.directory import DatasetDirectory
from layoutdiff.data.published.coco_stuff import IDS_2048_FILE
from layoutdiff.data.published.prepare import SOURCES
from layoutdiff.errors import InputError
from layoutdiff.io.files import get_cache_directory
from layoutdiff.io.hub import PINNED_REVISIONS
from layoutdiff.paper.metric_files import URLS_BY_METRIC, get_cache_path
from layoutdiff.paper.rows import PAPER_PROTOCOLS, Row
from layoutdiff.perception.pretrained import DETR, DINOV2, PRETRAINED_FILES, RESNET

# These are imported only when they are needed, so a missing one would fail late in a run.
PACKAGES = (
    *("torchvision", "accelerate", "gdown", "torch-fidelity", "lpips", "pycocotools"),
    *("transformers", "timm", "diffusers", "matplotlib"),
)
HUB_FILES = {SD_VAE: AUTOENCODER_FILES} | dict.fromkeys([DETR, DINOV2, RESNET], PRETRAINED_FILES)
STUFF_ARCHIVE = "stuff_annotations_trainval2017.zip"
COCO_FILES = {"instances_val2017.json": "annotations_trainval2017.zip", "stuff_val2017.json": STUFF_ARCHIVE}
# By protocol, each file of the test split and the download that contains it.
ANNOTATION_FILES = {
    "coco-stuff": COCO_FILES | {"val-ids.txt": STUFF_ARCHIVE},
    "coco-stuff-2048": COCO_FILES | {IDS_2048_FILE: IDS_2048_FILE},
    "visual-genome": {
        **{name: name for name in ("vg_splits.json", "object_alias.txt", "relationship_alias.txt")},
        **{f"{name}.json": f"{name}.json.zip" for name in ("image_data", "objects", "relationships")},
    },
}
IMAGE_ARCHIVES = {"coco-stuff": ["val2017.zip"], "visual-genome": ["images.zip", "images2.zip"]}


class Requirement(NamedTuple):
    name: str
    is_met: bool
    details: tuple[str, ...] = ()  # if it is not met: why, and where it comes from


def check_packages() -> Iterator[Requirement]:
    for name in PACKAGES:
        try:
            yield Requirement(f"{name} {metadata.version(name)}", True)
        except metadata.PackageNotFoundError:
            yield Requirement(name, False, (f"run: pip install {name}",))


def check_hub_models() -> Iterator[Requirement]:
    from huggingface_hub import try_to_load_from_cache

    for name, files in HUB_FILES.items():
        revision = PINNED_REVISIONS[name]
        paths = (try_to_load_from_cache(name, file, revision=revision) for file in files)
        command = f"run: hf download {name} {' '.join(files)} --revision {revision}"
        details = (f"from https://huggingface.co/{name}", command)
        yield Requirement(name, all(isinstance(path, str) for path in paths), details)


def check_downloads(row: Row) -> list[Requirement]:
    """The checkpoint and the metrics' files, which the evaluation downloads on first use."""
    checkpoint = get_cache_directory("models", f"{row.model}.pt")  # until it is converted
    urls = dict.fromkeys(url for metric in row.metrics for url in URLS_BY_METRIC[metric])
    return [
        _check_file(
            checkpoint, f"https://drive.google.com/uc?id={RELEASES[row.model].drive_id}", is_cached(row.model)
        ),
        *(_check_file(get_cache_path(url), url) for url in urls),
    ]


def _check_file(path: Path, url: str, is_converted: bool = False) -> Requirement:
    return Requirement(path.name, is_converted or path.is_file(), (f"from {url}", f"to {path}"))


def check_test_split(protocol_name: str, root: Path) -> Requirement:
    """Met only by the paper's full split, with all of its images."""
    name, dataset_name = f"{protocol_name} test split in {root}", PAPER_PROTOCOLS[protocol_name].dataset
    files = DatasetDirectory(root) if root.is_dir() else None
    try:
        indexed = load_dataset(root, "test", protocol_name)
    except InputError as error:
        problems = [str(error) if files else "the directory does not exist"]
        has_images = bool(files and files.image_files)
    else:
        if (dataset := indexed.filter_existing_images()).report.is_paper_split:
            return Requirement(name, True)
        problems, has_images = [*dataset.report.notes], len(dataset) == len(indexed)
        problems += [] if has_images else [f"{len(dataset):,} of its {len(indexed):,} images are present"]

    urls = {url.rsplit("/", 1)[1]: url for url in SOURCES[dataset_name]}
    sources = [
        f"{file} from {urls[download]}"
        for file, download in ANNOTATION_FILES[protocol_name].items()
        if not (files and files.find_file(file))
    ]
    sources += [] if has_images else [f"images from {urls[file]}" for file in IMAGE_ARCHIVES[dataset_name]]
    command = f"run: python -m layoutdiff prepare {dataset_name} {shlex.quote(str(root))}"
    return Requirement(name, False, (*problems, *sources, command))
