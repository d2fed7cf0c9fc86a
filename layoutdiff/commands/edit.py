"""Change an image where two layouts differ, or extend it to a larger size."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from PIL import Image, ImageOps

from layoutdiff.commands import options
from layoutdiff.commands.sampling import add_pipeline_arguments, load_pipeline, show_progress
from layoutdiff.errors import InputError
from layoutdiff.io.files import get_unique_path
from layoutdiff.io.images import load_image, open_image
from layoutdiff.io.png import save_png
from layoutdiff.layout import Layout
from layoutdiff.runtime.process import configure_process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("image", metavar="PHOTO", type=Path)
    parser.add_argument("old_layout", metavar="OLD", type=Path, help="the layout that the image has")
    parser.add_argument("new_layout", metavar="NEW", type=Path, help="the layout of the output")
    parser.add_argument("--out", metavar="FILE", required=True, type=Path, help="a .png file")
    parser.add_argument("--seed", type=int, help="(default: random)")
    parser.add_argument(
        "--reroll", metavar="I", type=int, nargs="+", default=[], help="indices in NEW to regenerate, from 0"
    )
    parser.add_argument(
        "--size", metavar="WxH", type=options.parse_size, help="extend the image to this size"
    )
    parser.add_argument(
        "--offset", metavar=("X", "Y"), type=int, nargs=2, help="of the image in --size (default: centered)"
    )
    add_pipeline_arguments(parser)


def run(args: Namespace) -> None:
    if args.out.suffix.lower() != ".png":
        raise InputError(
            f"--out must end in .png, which keeps unchanged pixels exactly, not {args.out.name!r}"
        )
    old_layout, new_layout = Layout.load(args.old_layout), Layout.load(args.new_layout)
    image = _load_original(args.image)

    configure_process()
    from layoutdiff.pipeline import EditRequest
    from layoutdiff.pipeline.results import get_final_result

    pipe, (width, height) = load_pipeline(args), args.size or (None, None)
    sampling = pipe.config.sampling.override(args.sampler, args.steps, args.guidance, args.autoguidance)
    request = EditRequest.from_arguments(
        pipe.config, image, old_layout, new_layout, args.reroll, width, height, args.offset
    )
    if not request.regions:
        raise InputError(
            "OLD and NEW have the same objects, and neither --reroll nor --size changes the image"
        )
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with show_progress() as progress:
        result = get_final_result(pipe.stream_edit(request, args.seed, sampling), progress)
    save_png(result.images[0], path := get_unique_path(args.out))
    print(path)


def _load_original(path: Path) -> Image.Image:
    """Upright; an RGB or RGBA file keeps its values, its alpha and its ICC profile."""
    converted = load_image(path)  # this also verifies the file
    with open_image(path) as image:
        if image.mode not in ("RGB", "RGBA"):
            return converted
        image.load()
        image.getexif()  # as in `load_image`, malformed tags must not be serialised again
        image.info.pop("exif", None)
        return ImageOps.exif_transpose(image)
