"""A synthetic set from start to finish. Each image's file holds its labels, so the images are the state."""

import reprlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from layoutdiff.config import Sampling
from layoutdiff.data import SPLITS, LayoutDataset, load_dataset
from layoutdiff.errors import InputError, LayoutDiffError
from layoutdiff.io.digests import hash_file_set
from layoutdiff.io.files import write_json, write_text
from layoutdiff.io.output_directory import claim_output_directory, require_same_settings
from layoutdiff.pipeline import LayoutDiffusionPipeline
from layoutdiff.synthesis.class_ids import choose_class_ids
from layoutdiff.synthesis.generation import Synthesizer
from layoutdiff.synthesis.report import Tally, format_report, save_image_grid
from layoutdiff.synthesis.samples import (
    GENERATED_PREFIX,
    get_image_path,
    list_image_paths,
    read_sample,
    save_sample,
)
from layoutdiff.synthesis.settings import DEFAULT_ATTEMPTS, SynthesisSettings
from layoutdiff.synthesis.verifier import Verifier, load_crop_encoder
from layoutdiff.synthesis.workers import gather_objects, get_rank_and_world_size
from layoutdiff.synthesis.writer import WRITERS, DatasetWriter, make_unique_stems

MANIFEST_FILE, REPORT_FILE, GRID_FILE = "synthesis.json", "report.md", "grid.png"


def synthesize_dataset(
    pipe: LayoutDiffusionPipeline,
    training: LayoutDataset,
    output_directory: Path,
    count: int,
    settings: SynthesisSettings,
    sampling: Sampling,
    max_attempts: int = DEFAULT_ATTEMPTS,
) -> None:
    """Generate those of the `count` images that are missing. Every process of a group must call this."""
    _require_known_classes(pipe, training)
    pipe.load_decoder()  # otherwise a failed download would result in drafts
    rank, world_size = get_rank_and_world_size()
    with ExitStack() as stack:
        if rank == 0:
            stored = stack.enter_context(claim_output_directory(output_directory, MANIFEST_FILE))
            writer = _prepare_directory(output_directory, stored, pipe, training, settings, sampling)
            _prepare_resumption(writer, count)
        verifier = None
        if settings.threshold:
            verifier = Verifier(training, load_crop_encoder(pipe.device), settings.threshold)
        synthesizer = Synthesizer(pipe, sampling, training, verifier, settings)
        gather_objects(None)  # the directory is ready

        failures: list[Tally] = []
        try:
            indices = range(rank, count, world_size)
            failure = _generate_images(
                synthesizer, output_directory, indices, max_attempts, is_main=rank == 0
            )
            failures = [tally for tally in gather_objects(failure) if tally]
        finally:  # an interrupted job also leaves a valid set
            if rank == 0:
                _export_images(writer, synthesizer, sum(failures, Tally()))
    if failures and rank == 0:
        raise LayoutDiffError(
            f"the verifier rejected {max_attempts} layouts in a row; see {output_directory / REPORT_FILE}. "
            "Fine-tune the model for longer, raise --attempts, or lower --threshold"
        )


def _require_known_classes(pipe: LayoutDiffusionPipeline, training: LayoutDataset) -> None:
    labels = [str(training.vocabulary.names[class_id - 1]) for class_id in training.count_images_per_class()]
    if unknown := sorted(label for label in labels if not pipe.config.vocabulary.find_id(label)):
        raise InputError(
            f"the model {pipe.name} does not have the classes {reprlib.repr(unknown)}. Fine-tune it with "
            f"`python -m train finetune data={training.root} out=MODEL`, and pass --model MODEL"
        )


def _prepare_directory(
    directory: Path,
    stored: Mapping[str, Any] | None,
    pipe: LayoutDiffusionPipeline,
    training: LayoutDataset,
    settings: SynthesisSettings,
    sampling: Sampling,
) -> DatasetWriter:
    """Write or check the manifest, and copy the real images if the settings include them."""
    datasets = [training]
    for split in SPLITS[1:] if settings.include_real else ():
        dataset = load_dataset(training.root, split, training.report.protocol).filter_existing_images()
        datasets += [dataset] if len(dataset) else []
    manifest = {"format_version": 1} | asdict(settings) | asdict(sampling)
    manifest |= {"model_sha256": pipe.compute_fingerprint(), "decoder": pipe.decoder, "draft": pipe.draft}
    manifest["annotations"] = [dataset.compute_fingerprint() for dataset in datasets]
    manifest["images_sha256"] = hash_file_set(path for dataset in datasets for path in _list_paths(dataset))
    if stored is None:
        write_json(directory / MANIFEST_FILE, manifest)
    else:
        require_same_settings(stored, manifest, directory)

    class_names, splits = choose_class_ids(datasets, settings.format), [d.report.split for d in datasets]
    description = f"The images named {GENERATED_PREFIX}* were generated by layoutdiff."
    with WRITERS[settings.format](directory, class_names, splits, description) as writer:
        for dataset in datasets if settings.include_real else ():
            paths, split = _list_paths(dataset), dataset.report.split
            for index, stem in enumerate(make_unique_stems(paths, "real-")):
                if not writer.has_annotations(split, stem):
                    layout = dataset.get_layout(index)
                    writer.add_real_image(paths[index], split, stem, layout, dataset.is_published)
    return writer


def _prepare_resumption(writer: DatasetWriter, count: int) -> None:
    """A deleted image is generated again, perhaps with another layout, so its old labels must go."""
    expected_paths = {get_image_path(writer.directory, index) for index in range(count)}
    existing_paths = set(list_image_paths(writer.directory))
    if surplus := existing_paths - expected_paths:
        raise InputError(f"--count={count} is too low for {writer.directory}, which has {max(surplus).name}")
    writer.remove_annotations("train", {path.stem for path in expected_paths - existing_paths})
    writer.flush()


def _list_paths(dataset: LayoutDataset) -> list[Path]:
    return [dataset.get_path(index) for index in range(len(dataset))]


def _generate_images(
    synthesizer: Synthesizer, directory: Path, indices: range, max_attempts: int, is_main: bool
) -> Tally | None:
    """Stops at an image whose layouts are all dropped, and returns its tally."""
    missing = [index for index in indices if not get_image_path(directory, index).exists()]
    description = "synthesizing" if indices.step == 1 else f"synthesizing (process 1 of {indices.step})"
    progress = {"total": len(indices), "initial": len(indices) - len(missing), "disable": not is_main}
    for index in tqdm(missing, description, unit="image", **progress):
        image, tally = synthesizer.generate_sample(index, max_attempts)
        if not image:
            return tally
        save_sample(image, get_image_path(directory, index))
    return None


def _export_images(writer: DatasetWriter, synthesizer: Synthesizer, tally: Tally) -> None:
    """Write the annotations, the report and the grid of the images that exist."""
    layouts = {}
    for path in list_image_paths(writer.directory):
        layouts[path], image_tally = read_sample(path)
        tally += image_tally
        if not writer.has_annotations("train", path.stem):
            writer.add_annotations(path, layouts[path])
    writer.flush()
    real_failures = synthesizer.verifier.cross_validate() if synthesizer.verifier else {}
    real_counts = synthesizer.layout_sampler.object_counts
    report = format_report(list(layouts.values()), real_counts, tally, real_failures)
    write_text(writer.directory / REPORT_FILE, report)
    if layouts:
        save_image_grid(layouts, writer.directory / GRID_FILE)
