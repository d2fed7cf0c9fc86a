"""Generate a protocol's images. Run it again to resume, or under torchrun to distribute the work."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from eval.results import data_options
from eval.results.directory import Job, prepare_directory
from eval.results.plan import create_plan, get_default_sampling
from eval.results.protocol import PROTOCOL_FILE, Protocol, read_protocol
from eval.results.provenance import add_checksum, derive_seed
from eval.results.samples import Samples
from eval.results.store import open_run
from layoutdiff import InputError, save_png
from layoutdiff.commands import options
from layoutdiff.config import Sampling
from layoutdiff.errors import exit_on_error
from layoutdiff.io.output_directory import claim_output_directory
from layoutdiff.io.threads import process_in_background
from layoutdiff.runtime.process import configure_process

if TYPE_CHECKING:
    from PIL.Image import Image

    from layoutdiff import LayoutDiffusionPipeline
    from layoutdiff.data import LayoutDataset

DEFAULT_SEED = 23333  # the authors'
MODEL_OPTIONS = ("repeats", "seed", "batch_size", "sampler", "steps", "guidance", "autoguidance", "dtype")


def add_arguments(parser: argparse.ArgumentParser, is_model_required: bool = True) -> None:
    parser.add_argument("--model", required=is_model_required, help=options.MODEL_HELP)
    data_options.add_data_arguments(parser)
    parser.add_argument("--out", type=Path, help="default: runs/eval/NAME-PROTOCOL")
    parser.add_argument("--repeats", type=int, help="images per layout (default: the paper's, or 2)")
    parser.add_argument("--seed", type=int, help=f"default: {DEFAULT_SEED}")
    parser.add_argument("--batch-size", type=int, help="default: 16 on a GPU, otherwise 1")
    options.add_sampling(parser, "the model's own; the paper's for its models")
    options.add_hardware(parser)


def generate_samples(args: argparse.Namespace) -> Samples | None:
    """Return the complete run in the main process, and None in the others."""
    data_options.validate_ranges(args)
    from accelerate import PartialState
    from accelerate.utils import broadcast_object_list

    from layoutdiff.runtime import hardware

    world = PartialState(cpu=hardware.choose_device(args.device).type == "cpu")
    dataset = data_options.load_test_split(args)  # before the model's long download
    pipe = _load_pipeline(args, str(world.device))
    dataset = dataset.filter_by_vocabulary(pipe.config.vocabulary).require_nonempty()
    dataset = dataset.subsample(args.limit or len(dataset))
    directory = args.out or Path("runs", "eval", f"{Path(pipe.name).name}-{dataset.report.protocol}")

    with ExitStack() as stack:
        work = None
        if world.is_main_process:
            stack.enter_context(claim_output_directory(directory, PROTOCOL_FILE, option="--out"))
            work = _prepare_run(args, pipe, dataset, directory)
        protocol, sampling, jobs = broadcast_object_list([work])[0]
        jobs = jobs[world.process_index :: world.num_processes]
        _generate_images(pipe, jobs, sampling, protocol, show_progress=world.is_main_process)
        world.wait_for_everyone()
        world.destroy_process_group()
    return open_run(directory) if world.is_main_process else None


def _load_pipeline(args: argparse.Namespace, default_device: str) -> "LayoutDiffusionPipeline":
    from layoutdiff import LayoutDiffusionPipeline

    pipe = LayoutDiffusionPipeline.from_pretrained(args.model, args.device or default_device, args.dtype)
    pipe.load_decoder()  # otherwise a failed download would result in drafts being scored
    pipe.batch_size = args.batch_size or pipe.batch_size
    return pipe


def _prepare_run(
    args: argparse.Namespace, pipe: "LayoutDiffusionPipeline", dataset: "LayoutDataset", directory: Path
) -> tuple[Protocol, Sampling, list[Job]]:
    stored = read_protocol(directory) if (directory / PROTOCOL_FILE).exists() else None
    defaults = pipe.config.sampling if args.sampler else get_default_sampling(pipe.config, dataset, stored)
    sampling = defaults.override(args.sampler, args.steps, args.guidance, args.autoguidance)
    if sampling.autoguidance and not pipe.config.guide:  # it would be recorded, but have no effect
        raise InputError(f"--autoguidance={sampling.autoguidance} needs a guide, and {pipe.name} has none")
    plan = create_plan(
        pipe, dataset, sampling, args.repeats, DEFAULT_SEED if args.seed is None else args.seed
    )
    print(plan.examples.format_summary(), flush=True)
    protocol, jobs = prepare_directory(directory, plan, stored)
    return protocol, sampling, jobs


def _generate_images(
    pipe: "LayoutDiffusionPipeline",
    jobs: list[Job],
    sampling: Sampling,
    protocol: Protocol,
    show_progress: bool,
) -> None:
    from tqdm import tqdm

    seeds = [derive_seed(protocol["seed"], job.path.stem) for job in jobs]
    images = pipe.generate([job.layout for job in jobs], seeds, sampling)
    with tqdm(desc="sampling", total=len(jobs), disable=not show_progress) as progress:
        pairs = zip(images, jobs, strict=True)
        process_in_background(pairs, lambda pair: _save_image(*pair, protocol), lambda _: progress.update())


def _save_image(image: "Image", job: Job, protocol: Protocol) -> None:
    add_checksum(image, job.path.stem, protocol)
    save_png(image, job.path)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m eval.sample", description=__doc__)
    add_arguments(parser)
    args = parser.parse_args(argv)
    configure_process()
    if samples := generate_samples(args):
        print(f"the images are in {samples.root}")


if __name__ == "__main__":
    with exit_on_error():
        main()
