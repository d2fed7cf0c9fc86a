"""Detection of COCO's 80 thing classes, with DETR."""

from typing import NamedTuple

import torch
from PIL import Image

from layoutdiff.layout import Box, LayoutObject
from layoutdiff.layout.class_names import COCO_STUFF
from layoutdiff.perception.imagenet import preprocess_imagenet
from layoutdiff.perception.pretrained import DETR, load_pretrained
from layoutdiff.runtime import hardware

SIDE = 512  # DETR's usual 800 is slower, and generated images are smaller than either
MIN_PROPOSAL_SCORE, MIN_PROPOSAL_AREA = 0.8, 0.005


class Detection(NamedTuple):
    category: int  # COCO's id
    score: float
    box: Box  # which may extend outside the image


class Detector:
    def __init__(self, name: str = DETR, device: str | None = None) -> None:
        self.device = hardware.choose_device(device)
        self.model, self.weights_file = load_pretrained("DetrForObjectDetection", name, self.device)

    def __call__(self, image: Image.Image) -> list[Detection]:
        return self.detect_batch([image])[0]

    @torch.no_grad()
    def detect_batch(self, images: list[Image.Image]) -> list[list[Detection]]:
        """For each image, one detection per DETR query, in order of descending score."""
        output = self.model(preprocess_imagenet(images, SIDE, self.device))
        scores, categories = output.logits.softmax(-1)[..., :-1].max(-1)  # the last is "no object"
        centre, size = output.pred_boxes.chunk(2, dim=-1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], dim=-1)
        return list(map(_list_detections, categories.tolist(), scores.tolist(), boxes.tolist()))

    def propose_objects(self, image: Image.Image) -> list[LayoutObject]:
        """The confident detections that are large enough to generate, by descending score."""
        objects = []
        for category, score, box in self(image):
            x0, y0, x1, y1 = (round(min(max(v, 0.0), 1.0), 3) for v in box)
            item = LayoutObject(str(COCO_STUFF[category - 1]), (x0, y0, x1, y1))
            if score > MIN_PROPOSAL_SCORE and item.area > MIN_PROPOSAL_AREA:
                objects.append(item)
        return objects


def _list_detections(categories: list[int], scores: list[float], boxes: list[list[float]]) -> list[Detection]:
    rows = zip(categories, scores, map(tuple, boxes), strict=True)
    named = [Detection(*d) for d in rows if d[0] > 0 and COCO_STUFF[d[0] - 1]]  # type: ignore[arg-type]
    return sorted(named, key=lambda d: -d.score)
