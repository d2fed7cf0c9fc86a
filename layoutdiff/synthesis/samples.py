"""The file of a generated image: a PNG whose metadata has its labels, and says that a model made it."""

import json
from pathlib import Path

from PIL import Image

from layoutdiff.errors import InputError
from layoutdiff.io.files import write_bytes
from layoutdiff.io.images import open_image
from layoutdiff.io.png import METADATA_KEY, encode_png
from layoutdiff.layout import Layout
from layoutdiff.synthesis.report import Tally
from layoutdiff.synthesis.settings import Mode

GENERATED_PREFIX = "generated-"

# IPTC's Digital Source Type is the standard field, which image tools and search engines read.
SOURCE_TYPES = {"scene": "trainedAlgorithmicMedia", "inpaint": "compositeWithTrainedAlgorithmicMedia"}
XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/{}"/>'
    "</rdf:RDF></x:xmpmeta>"
)


def get_image_path(directory: Path, index: int) -> Path:
    return directory / "images" / "train" / f"{GENERATED_PREFIX}{index:06}.png"


def list_image_paths(directory: Path) -> list[Path]:
    return sorted(get_image_path(directory, 0).parent.glob(f"{GENERATED_PREFIX}{'[0-9]' * 6}.png"))


def mark_as_generated(
    image: Image.Image, mode: Mode, source_id: str, generated_indices: list[int], tally: Tally
) -> None:
    """Extend the pipeline's metadata."""
    synthesis = {"mode": mode, "source": source_id, "generated_objects": generated_indices}
    fields = {"generated": True, "synthesis": synthesis | {"tally": tally.to_dict()}}
    image.info[METADATA_KEY] = json.dumps(json.loads(image.info[METADATA_KEY]) | fields)
    image.info["xmp"] = XMP_TEMPLATE.format(SOURCE_TYPES[mode])


def save_sample(image: Image.Image, path: Path) -> None:
    write_bytes(path, encode_png(image, image.info["xmp"]))


def read_sample(path: Path) -> tuple[Layout, Tally]:
    with open_image(path) as image:
        text = image.info.get(METADATA_KEY, "")
    try:
        metadata = json.loads(text)
        return Layout(metadata["objects"]), Tally.from_dict(metadata["synthesis"]["tally"])
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} has lost its metadata; delete it, and it is generated again") from None
