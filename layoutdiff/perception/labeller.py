"""A model-labelled layout for a photo: things from DETR, and stuff from the probe on DINOv2."""

from PIL import Image, ImageOps

from layoutdiff.config import MAX_OBJECTS, validate_integer
from layoutdiff.io.color import convert_to_rgb
from layoutdiff.io.download import Progress
from layoutdiff.io.hub import fetch_hub_model
from layoutdiff.layout import Layout
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.perception.detector import Detector
from layoutdiff.perception.pretrained import DETR, DINOV2, PRETRAINED_FILES
from layoutdiff.perception.stuff import StuffSegmenter


class Labeller:
    def __init__(self, device: str | None = None, progress: Progress | None = None) -> None:
        for name in (DETR, DINOV2):
            fetch_hub_model(name, PRETRAINED_FILES, progress)
        self.detector, self.segmenter = Detector(device=device), StuffSegmenter(device)

    def propose_layout(
        self, image: Image.Image, limit: int = MAX_OBJECTS, vocabulary: Vocabulary | None = None
    ) -> Layout:
        """At most `limit` objects of `vocabulary`, stuff first. Each kind is assured of half the limit.

        The boxes refer to the upright image.
        """
        limit = validate_integer("limit", limit, 1, MAX_OBJECTS)
        image = convert_to_rgb(ImageOps.exif_transpose(image))
        things, stuff = (
            [
                item
                for item in network.propose_objects(image)
                if not vocabulary or vocabulary.find_id(item.label)
            ]
            for network in (self.detector, self.segmenter)
        )
        stuff = stuff[: max(limit // 2, limit - len(things))]
        return Layout([*stuff, *things[: limit - len(stuff)]])
