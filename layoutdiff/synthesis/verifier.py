"""A classifier of boxes, fitted on real crops: logistic regression on DINOv2's features.

Besides the data set's classes it has one for empty boxes, which it learns from boxes that miss every object.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm

from layoutdiff.data import LayoutDataset
from layoutdiff.layout import Layout, LayoutObject
from layoutdiff.layout.geometry import clip_box, compute_overlap
from layoutdiff.layout.vocabulary import is_stuff, normalize_label
from layoutdiff.perception.imagenet import preprocess_imagenet
from layoutdiff.perception.pretrained import DINOV2, load_pretrained

EMPTY = ""  # the class of a box without an object; no label is empty
IMAGE_SIDE = 640  # a larger image is reduced, or real crops would differ from generated ones in sharpness
LOW_RESOLUTION_SIDE = 256  # half of the real crops come from an image of this size, as a scene's do
SMOOTH_EMPTY_SHARE = 0.3
CROP_SIDE, CROP_MARGIN = 112, 0.1
CROP_BUDGET, MIN_CLASS_CROPS, MAX_CLASS_CROPS = 2000, 20, 100  # real crops in all, and per class
EMPTY_CROP_COUNT, EMPTY_BOX_TRIALS = 200, 20
MAX_EMPTY_IOU, MAX_EMPTY_COVERAGE = 0.2, 0.5  # of an empty box, with and by any one real box
L2_PENALTY = 0.1
FOLD_COUNT = 4
BATCH_SIZE = 32

type CropEncoder = Callable[[Sequence[Image.Image]], Tensor]  # [B, F], on the CPU
type Classifier = Callable[[Tensor], Tensor]  # features [B, F] → probabilities [B, classes]


def load_crop_encoder(device: torch.device) -> CropEncoder:
    model = load_pretrained("Dinov2Model", DINOV2, device)[0]

    @torch.no_grad()
    def encode_crops(crops: Sequence[Image.Image]) -> Tensor:
        tokens = model(preprocess_imagenet(list(crops), CROP_SIDE).to(device)).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).cpu()

    return encode_crops


class Verifier:
    """A box passes if its label is at least `threshold` times as probable as the likeliest class."""

    def __init__(self, dataset: LayoutDataset, encode_crops: CropEncoder, threshold: float) -> None:
        self.encode_crops, self.threshold = encode_crops, threshold
        self.labels = [EMPTY, *filter(None, dataset.vocabulary.names)]
        features, rows = [], list[tuple[int, int]]()
        for batch in batched(_sample_real_crops(dataset), BATCH_SIZE):
            features.append(encode_crops([crop for crop, _, _ in batch]))
            rows += [(self.labels.index(label), image_index) for _, label, image_index in batch]
        self._features = torch.cat(features)
        self._targets, self._image_indices = torch.tensor(rows).unbind(dim=1)
        self._classify = _fit_classifier(self._features, self._targets, len(self.labels))

    def classify_boxes(self, image: Image.Image, objects: Sequence[LayoutObject]) -> list[str]:
        """For each object, its label if it passes, and otherwise the likeliest class, which may be EMPTY."""
        image = _reduce_image(image)
        batches = batched((_crop_object(image, item) for item in objects), BATCH_SIZE)
        probabilities = self._classify(torch.cat([self.encode_crops(batch) for batch in batches]))
        targets = torch.tensor([self.labels.index(item.label) for item in objects])
        return [self.labels[index] for index in self._decide_classes(probabilities, targets)]

    def cross_validate(self) -> dict[str, float]:
        """For each class and EMPTY, the share of real crops that fail when their images are held out."""
        features, targets, failures = self._features, self._targets, defaultdict[str, list[bool]](list)
        # Assigning images round-robin, in order of their rarest class, stratifies the folds.
        order = targets.bincount()[targets].argsort(stable=True)
        image_indices = list(dict.fromkeys(self._image_indices[order].tolist()))
        for fold in range(min(FOLD_COUNT, len(image_indices)) if len(image_indices) > 1 else 0):
            is_held_out = torch.isin(self._image_indices, torch.tensor(image_indices[fold::FOLD_COUNT]))
            classify = _fit_classifier(features[~is_held_out], targets[~is_held_out], len(self.labels))
            is_scored = is_held_out & torch.isin(targets, targets[~is_held_out])
            decisions = self._decide_classes(classify(features[is_scored]), targets[is_scored])
            for target, decision in zip(targets[is_scored].tolist(), decisions.tolist(), strict=True):
                failures[self.labels[target]].append(decision != target)
        return {label: fmean(values) for label, values in failures.items()}

    def _decide_classes(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        highest, likeliest = probabilities.max(dim=1)
        passes = probabilities.gather(1, targets[:, None])[:, 0] >= self.threshold * highest
        return torch.where(passes, targets, likeliest)


@torch.enable_grad()
def _fit_classifier(features: Tensor, targets: Tensor, class_count: int) -> Classifier:
    """Every class has the same total weight, so that a rare one is not rejected for being rare."""
    mean = features.mean(dim=0)
    scale = (features - mean).square().mean().sqrt().clamp(min=1e-6)
    inputs, class_weights = (
        (features - mean) / scale,
        1 / targets.bincount(minlength=class_count).clamp(min=1),
    )
    weight = torch.zeros(class_count, features.shape[1], requires_grad=True)
    bias = torch.zeros(class_count, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(F.linear(inputs, weight, bias), targets, class_weights)
        loss = loss + L2_PENALTY * weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return lambda x: F.linear((x - mean) / scale, weight.detach(), bias.detach()).softmax(dim=1)


def _sample_real_crops(dataset: LayoutDataset) -> Iterator[tuple[Image.Image, str, int]]:
    """(crop, label, image index), for a bounded number of boxes per class and for empty boxes."""
    rng, class_count = np.random.default_rng(0), len(dataset.count_images_per_class())
    limit = np.clip(CROP_BUDGET // class_count, MIN_CLASS_CROPS, MAX_CLASS_CROPS)
    rows_by_label = defaultdict[str, list[tuple[int, LayoutObject]]](list)
    for index in range(len(dataset)):
        for item in dataset.get_layout(index):
            rows_by_label[item.label].append((index, item))
    selected = defaultdict[int, list[LayoutObject]](list)  # by image
    for _, rows in sorted(rows_by_label.items(), key=lambda pair: normalize_label(pair[0])):
        for index, item in (rows[row] for row in rng.permutation(len(rows))[:limit]):
            selected[index].append(item)

    for index in tqdm(sorted(selected), "fitting the verifier", unit="image", leave=False, disable=None):
        image, layout = _reduce_image(dataset.load_image(index, IMAGE_SIDE)), dataset.get_layout(index)
        versions = image, image.resize((LOW_RESOLUTION_SIDE,) * 2).resize(image.size)
        for item in selected[index]:
            yield _crop_object(versions[rng.integers(2)], item), item.label, index
            # Every class has equally many empty boxes of its size.
            expected_count = EMPTY_CROP_COUNT / class_count / min(len(rows_by_label[item.label]), limit)
            for _ in range(int(expected_count + rng.random())):
                if crop := _sample_empty_crop(versions[rng.integers(2)], layout, item, rng):
                    yield crop, EMPTY, index


def _sample_empty_crop(
    image: Image.Image, layout: Layout, item: LayoutObject, rng: np.random.Generator
) -> Image.Image | None:
    """A box of the size of `item` that misses every object. If there is none, a thing's mean color."""
    size = np.subtract(item.box[2:], item.box[:2])
    for corner in rng.random((EMPTY_BOX_TRIALS, 2)) * (1 - size):
        x0, y0, x1, y1 = np.concatenate([corner, corner + size]).tolist()
        overlaps = [(compute_overlap((x0, y0, x1, y1), other.box), other.area) for other in layout]
        if all(
            overlap < min(MAX_EMPTY_IOU * (item.area + area - overlap), MAX_EMPTY_COVERAGE * item.area)
            for overlap, area in overlaps
        ):
            crop = _crop_object(image, LayoutObject(EMPTY, (x0, y0, x1, y1)))
            # A generated background has no sensor noise, and would otherwise pass for a blurred object.
            return crop.resize((2, 2), Image.Resampling.BOX) if rng.random() < SMOOTH_EMPTY_SHARE else crop
    return None if is_stuff(item.label) else _crop_object(image, item).resize((1, 1), Image.Resampling.BOX)


def _reduce_image(image: Image.Image) -> Image.Image:
    return ImageOps.cover(image, (IMAGE_SIDE, IMAGE_SIDE)) if min(image.size) > IMAGE_SIDE else image


def _crop_object(image: Image.Image, item: LayoutObject) -> Image.Image:
    """With a margin, which shows whether the object ends where its box does."""
    x0, y0, x1, y1 = item.box
    dx, dy = CROP_MARGIN * (x1 - x0), CROP_MARGIN * (y1 - y0)
    padded = LayoutObject(item.label, clip_box((x0 - dx, y0 - dy, x1 + dx, y1 + dy)))
    return image.crop(padded.to_pixels(*image.size))
