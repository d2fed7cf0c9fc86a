"""Generate images from layout files."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from layoutdiff.commands import options
from layoutdiff.commands.sampling import add_pipeline_arguments, load_pipeline, show_progress
from layoutdiff.errors import InputError
from layoutdiff.io.files import get_unique_path, write_bytes
from layoutdiff.io.png import encode_png
from layoutdiff.layout import read_layouts
from layoutdiff.runtime.process import configure_process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="LAYOUT",
        nargs="+",
        type=Path,
        help=".json, .yaml, .csv, .png, or .jsonl with one layout per line",
    )
    parser.add_argument("--out", metavar="DIR", required=True, type=Path, help="the output directory")
    parser.add_argument("--seed", type=int, help="of each layout's first image (default: random)")
    parser.add_argument("--count", type=int, default=1, help="images of each layout, with consecutive seeds")
    parser.add_argument(
        "--size",
        metavar="WxH",
        type=options.parse_size,
        help="in pixels (default: the layout's, else the model's)",
    )
    parser.add_argument(
        "--refine",
        action=BooleanOptionalAction,
        help="generate small objects in crops (default: if there is a size)",
    )
    add_pipeline_arguments(parser)


def run(args: Namespace) -> None:
    named_layouts = [pair for path in args.files for pair in read_layouts(path)]
    if not named_layouts:
        raise InputError(f"{args.files[0].name} contains no layouts")

    configure_process()
    from tqdm import tqdm

    from layoutdiff.io.threads import process_in_background
    from layoutdiff.pipeline import ImageRequest, make_seeds

    seed_lists = [make_seeds(args.seed, args.count, "--count") for _ in named_layouts]
    pipe, (width, height) = load_pipeline(args), args.size or (None, None)
    sampling = pipe.config.sampling.override(args.sampler, args.steps, args.guidance, args.autoguidance)
    jobs = []
    for (name, layout), layout_seeds in zip(named_layouts, seed_lists, strict=True):
        try:  # all of them, before any time is spent on the first
            request = ImageRequest.from_arguments(pipe.config, layout, width, height, args.refine)
        except InputError as error:
            raise InputError(f"{name}: {error}" if len(named_layouts) > 1 else str(error)) from None
        jobs += [(args.out / f"{name}-seed{seed}.png", request, seed) for seed in layout_seeds]
    args.out.mkdir(parents=True, exist_ok=True)

    paths, requests, seeds = zip(*jobs, strict=True)

    def write_file(file: tuple[Path, bytes]) -> None:
        path, content = file
        write_bytes(path := get_unique_path(path), content)
        tqdm.write(str(path))

    with show_progress() as progress:
        images = pipe.generate_requests(requests, seeds, sampling, progress)
        pairs = zip(paths, images, strict=True)  # a GPU samples them faster than one thread encodes them
        process_in_background(pairs, lambda pair: (pair[0], encode_png(pair[1])), write_file)
