"""A small FCOS detector, its augmentation, and its COCO AP. All images stay on the device."""

import contextlib
import io
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, cycle, islice
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models import resnet18
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.fcos import FCOSHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_area, box_convert
from torchvision.transforms.functional import pil_to_tensor

from layoutdiff.data import LayoutDataset
from layoutdiff.io.hub import fetch_hub_model
from layoutdiff.io.threads import map_files
from layoutdiff.perception.imagenet import normalize_imagenet

BACKBONE = "timm/resnet18.a1_in1k"
WIDTH, HEIGHT = 256, 192
FPN_WIDTH, STRIDES = 64, (8, 16, 32)
LEARNING_RATE, WEIGHT_DECAY, WARMUP_FRACTION = 2e-3, 0.05, 0.1
MAX_ZOOM, MAX_SHIFT, MAX_COLOR_CHANGE = 1.4, 0.1, 0.2
MIN_VISIBILITY = 0.5  # of a box, after a crop or a paste
PASTE_COUNT, PASTE_MARGIN = 3, 3  # the margin, in pixels, fades into the image


class Example(NamedTuple):
    pixels: Tensor  # uint8 [3, HEIGHT, WIDTH], on the device
    boxes: Tensor  # [N, 4] in pixels, on the CPU
    labels: Tensor  # [N], from 0


def load_examples(dataset: LayoutDataset, labels: Sequence[str], device: torch.device) -> list[Example]:
    def load_example(index: int) -> Example:
        image, layout = dataset[index]
        boxes = torch.tensor([item.box for item in layout]) * torch.tensor([WIDTH, HEIGHT] * 2)
        class_ids = torch.tensor([labels.index(item.label) for item in layout])
        return Example(pil_to_tensor(image.resize((WIDTH, HEIGHT))), boxes, class_ids)

    examples = map_files(load_example, range(len(dataset)), "loading")
    pixels = torch.stack([example.pixels for example in examples]).to(device)
    return [example._replace(pixels=row) for example, row in zip(examples, pixels, strict=True)]


class CopyPaste:
    """Pastes real boxes into an image (Dwibedi et al. 2017), from uniformly drawn classes."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.patches: dict[int, list[tuple[Tensor, Tensor, Tensor]]] = {}  # pixels, alpha, box; by class
        for pixels, boxes, labels in examples:
            for box, label in zip(boxes, labels.tolist(), strict=True):
                padded = box + PASTE_MARGIN * torch.tensor([-1, -1, 1, 1])
                x0, y0, x1, y1 = padded.round().int().tolist()
                if min(x0, y0, WIDTH - x1, HEIGHT - y1) >= 0:  # otherwise the object is truncated
                    rows, columns = (torch.arange(1, n + 1) for n in (y1 - y0, x1 - x0))
                    ramps = [torch.minimum(i, i.flip(0)) / PASTE_MARGIN for i in (rows, columns)]
                    alpha = torch.minimum(ramps[0][:, None], ramps[1]).clamp(max=1).to(pixels.device)
                    patch = pixels[:, y0:y1, x0:x1].float(), alpha, box - torch.tensor([x0, y0] * 2)
                    self.patches.setdefault(label, []).append(patch)

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        pixels, boxes, labels = example.pixels.float(), example.boxes, example.labels
        for label in rng.choice(list(self.patches), PASTE_COUNT).tolist():
            patch, alpha, box = self.patches[label][rng.integers(len(self.patches[label]))]
            height, width = alpha.shape
            x, y = int(rng.integers(WIDTH - width + 1)), int(rng.integers(HEIGHT - height + 1))
            pixels[:, y : y + height, x : x + width].lerp_(patch, alpha)
            box = box + torch.tensor([x, y] * 2)
            is_visible = 1 - box_area(_clip_boxes(boxes, box)) / box_area(boxes) >= MIN_VISIBILITY
            boxes = torch.cat([boxes[is_visible], box[None]])
            labels = torch.cat([labels[is_visible], torch.tensor([label])])
        return Example(pixels, boxes, labels)


def _clip_boxes(boxes: Tensor, window: Tensor) -> Tensor:
    return boxes.clamp(window[:2].repeat(2), window[2:].repeat(2))


def augment_examples(examples: Sequence[Example]) -> tuple[Tensor, list[dict[str, Tensor]]]:
    """The ordinary augmentation: both flips, zoom, shift, brightness, contrast and color balance."""
    count, device, size = len(examples), examples[0].pixels.device, torch.tensor([WIDTH, HEIGHT])

    def sample_uniform(*shape: int) -> Tensor:
        return 2 * torch.rand(count, *shape) - 1

    # In grid_sample's coordinates, input = scale × output + shift.
    scale = MAX_ZOOM ** sample_uniform(1) * (2 * torch.randint(2, (count, 2)) - 1)
    shift = 2 * MAX_SHIFT * sample_uniform(2)
    matrices = torch.cat([scale.diag_embed(), shift[..., None]], dim=2).to(device, non_blocking=True)
    gains = 1 + MAX_COLOR_CHANGE * (sample_uniform(2, 1, 1, 1) + sample_uniform(2, 3, 1, 1) / 4)
    contrast, brightness = gains.to(device, non_blocking=True).unbind(dim=1)
    x = torch.stack([example.pixels.float() for example in examples]) / 255
    mean = x.mean(dim=(2, 3), keepdim=True)
    x = F.grid_sample(x - mean, F.affine_grid(matrices, list(x.shape), False), align_corners=False)
    x = ((contrast * x + mean) * brightness).clamp(0, 1)

    targets = []
    for (_, boxes, labels), row_scale, row_shift in zip(examples, scale, shift, strict=True):
        corners = ((2 * boxes.view(-1, 2, 2) / size - 1 - row_shift) / row_scale + 1) * size / 2
        boxes = corners.sort(dim=1).values.flatten(1)
        clipped = _clip_boxes(boxes, torch.tensor([0.0, 0, WIDTH, HEIGHT]))
        is_visible = box_area(clipped) >= MIN_VISIBILITY * box_area(boxes)
        target = {"boxes": clipped[is_visible], "labels": labels[is_visible]}
        targets.append({key: value.to(device, non_blocking=True) for key, value in target.items()})
    return x, targets


class Detector:
    """torchvision's FCOS on the first three stages of an ImageNet ResNet-18.

    Its parts are called directly, since `FCOS.forward` synchronizes with the GPU several times per image.
    """

    def __init__(self, class_count: int, device: torch.device) -> None:
        resnet = resnet18()
        resnet.load_state_dict(
            load_file(fetch_hub_model(BACKBONE, ["model.safetensors"]) / "model.safetensors")
        )
        layers = {f"layer{number}": str(number) for number in (2, 3)}
        for module in (resnet.conv1, resnet.bn1, resnet.layer1):  # as in torchvision's detectors
            module.requires_grad_(False)
        self.model = FCOS(
            BackboneWithFPN(resnet, layers, [128, 256], FPN_WIDTH),
            class_count,
            anchor_generator=AnchorGenerator(tuple((s,) for s in STRIDES), ((1.0,),) * len(STRIDES)),
            head=FCOSHead(FPN_WIDTH, 1, class_count, num_convs=2),
            score_thresh=0.05,
            detections_per_img=100 * class_count,  # COCO's limit is per class
        ).to(device, memory_format=torch.channels_last)
        torch.nn.init.ones_(self.model.head.regression_head.bbox_reg.bias)  # it feeds a ReLU
        features = [torch.empty(math.ceil(HEIGHT / s), math.ceil(WIDTH / s), device=device) for s in STRIDES]
        images = ImageList(torch.empty(1, 3, HEIGHT, WIDTH), [(HEIGHT, WIDTH)])
        (self.anchors,) = self.model.anchor_generator(images, features)
        self.level_sizes = [level.numel() for level in features]

    def extract_features(self, x: Tensor) -> dict[str, Tensor]:
        return self.model.backbone.body(normalize_imagenet(x).contiguous(memory_format=torch.channels_last))

    def predict(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.model.head(list(self.model.backbone.fpn(features).values()))

    def fit(self, sample_batch: Callable[[], list[Example]], steps: int, cached_batch_count: int = 0) -> Self:
        """With `cached_batch_count`, the ResNet is frozen, and that many batches repeat. A CPU needs this."""

        def generate_batches() -> Iterator[tuple[dict[str, Tensor], list[dict[str, Tensor]]]]:
            while True:
                x, targets = augment_examples(sample_batch())
                yield self.extract_features(x), targets

        batches = generate_batches()
        if cached_batch_count:
            self.model.backbone.body.requires_grad_(False).eval()
            batches = cycle(islice(batches, cached_batch_count))
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer,
            lambda step: min(
                (step + 1) / (WARMUP_FRACTION * steps), (1 + math.cos(math.pi * step / steps)) / 2
            ),
        )
        for features, targets in islice(batches, steps):
            losses = self.model.compute_loss(
                targets, self.predict(features), [self.anchors] * len(targets), self.level_sizes
            )
            optimizer.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(parameters, 5.0)
            optimizer.step()
            scheduler.step()
        return self

    @torch.no_grad()
    def detect_objects(self, examples: Sequence[Example]) -> list[dict[str, Tensor]]:
        self.model.eval()
        detections = []
        for batch in batched(examples, 16):
            outputs = self.predict(self.extract_features(torch.stack([e.pixels for e in batch]) / 255))
            levels = {key: list(value.cpu().split(self.level_sizes, dim=1)) for key, value in outputs.items()}
            anchors = [list(self.anchors.cpu().split(self.level_sizes))] * len(batch)
            detections += self.model.postprocess_detections(levels, anchors, [(HEIGHT, WIDTH)] * len(batch))
        return detections


def compute_ap(
    examples: Sequence[Example], detections: Sequence[dict[str, Tensor]], labels: Sequence[str]
) -> dict[str, float]:
    """pycocotools' AP over IoU 0.5 to 0.95, at IoU 0.5, and of each class, in percent."""

    def list_rows(index: int, boxes: Tensor, labels: Tensor, scores: Tensor | None = None) -> list[dict]:
        columns = (
            box_convert(boxes, "xyxy", "xywh"),
            labels,
            torch.ones(len(boxes)) if scores is None else scores,
        )
        return [
            {"image_id": index, "bbox": box, "category_id": label, "score": score, "area": box[2] * box[3]}
            for box, label, score in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def create_index(rows: list[dict]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(examples))],
            "categories": [{"id": index} for index in range(len(labels))],
            "annotations": [row | {"id": index, "iscrowd": 0} for index, row in enumerate(rows, start=1)],
        }
        coco.createIndex()
        return coco

    expected = [row for i, example in enumerate(examples) for row in list_rows(i, *example[1:])]
    actual = [row for i, detection in enumerate(detections) for row in list_rows(i, **detection)]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = COCOeval(create_index(expected), create_index(actual), "bbox")
        evaluator.params.areaRng, evaluator.params.maxDets = evaluator.params.areaRng[:1], [100]
        evaluator.evaluate()
        evaluator.accumulate()
    ap = 100 * evaluator.eval["precision"][..., 0, 0].mean(axis=1)  # [IoU threshold, class]
    return {"AP": ap.mean(), "AP50": ap[0].mean()} | dict(zip(labels, ap.mean(axis=0), strict=True))
