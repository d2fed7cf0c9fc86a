"""The endless sequence of training examples.

Example n depends only on the seed and on n. So a run resumes from its step count, and sees the
same examples however they are distributed over processes and workers.
"""

import hashlib
import zlib
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from layoutdiff.config import MAX_OBJECTS, ModelConfig
from layoutdiff.data import LayoutDataset
from layoutdiff.data.views import View, sample_gentle_view, sample_random_view
from layoutdiff.errors import InputError
from layoutdiff.layout import Layout
from layoutdiff.layout.vocabulary import Vocabulary
from layoutdiff.model import encode_colors, layout_tensors
from train.config import TrainConfig
from train.data.augmentation import drop_stuff, jitter_aspect_ratio, jitter_boxes
from train.data.cache import ViewCache
from train.data.colors import compute_color_maps, sample_color_labels
from train.data.frequencies import compute_repeat_factors, compute_subject_weights, draw_epoch
from train.data.inpainting import sample_known_mask
from train.losses.distillation import sample_guidance_scale

ABSENT = torch.empty(0)  # the value of a Batch field that a run does not use
MIRROR_WEIGHT = 2  # an image that is drawn more often than this gets twice the views


class Batch(NamedTuple):
    """Also one example, without the first dimension."""

    x: Tensor  # uint8 pixels [B, H, W, 3], cached latents [B, C, side, side], or resident items [B]
    classes: Tensor  # [B, N]
    boxes: Tensor  # [B, N, 4]
    u: Tensor  # [B], uniform: selects the noise level
    noise: Tensor  # [B, C, side, side]
    colors: Tensor = ABSENT  # [B, N]
    known_mask: Tensor = ABSENT  # [B, 1, side, side]
    posterior_noise: Tensor = ABSENT  # [B, C, side, side]
    features: Tensor = ABSENT  # [B, P, F]: cached targets of the alignment loss
    guidance_scale: Tensor = ABSENT  # [B]
    pixels: Tensor = ABSENT  # uint8 [B, H, W, 3]: the decoder's targets


class UnreadableImageError(InputError):
    """An image that passed indexing cannot be decoded."""


class Examples:
    """An epoch visits each item once, or by its weight. An item is one numbered view of one image."""

    def __init__(self, dataset: LayoutDataset, model_config: ModelConfig, config: TrainConfig) -> None:
        self.dataset, self.model_config, self.config = dataset, model_config, config
        self.zoom_vocabulary = Vocabulary(config.zoom)
        zoom_ids = {dataset.vocabulary.find_id(name) for name in config.zoom}
        has_zoom_class = np.array(
            [bool(zoom_ids and zoom_ids & dataset.get_class_ids(i)) for i in range(len(dataset))]
        )
        weights = compute_subject_weights(dataset) if config.subject_weighting else np.ones(len(dataset))
        multipliers = 1 + (weights > MIRROR_WEIGHT)
        repeat_factors = compute_repeat_factors(dataset, config.balance)
        plain_counts = multipliers * np.round(max(config.views, 1) * repeat_factors).astype(int)
        view_counts = plain_counts + config.zoom_views * has_zoom_class

        # One entry per item. An image's zoomed views have negative view indices.
        self.image_indices = np.repeat(np.arange(len(dataset)), view_counts)
        self.view_indices = np.arange(len(self)) - np.repeat(view_counts.cumsum() - plain_counts, view_counts)
        self.weights = (weights / multipliers)[self.image_indices] if config.subject_weighting else None
        self.is_resident: np.ndarray | None = None  # set if the loader holds the latents and the features
        self.latents: ViewCache | None = None
        self.features: ViewCache | None = None
        self.color_maps: ViewCache | None = None
        self._epoch, self._order = -1, self.image_indices

    def __len__(self) -> int:
        return len(self.image_indices)

    def get_item(self, n: int) -> int:
        """The item of example `n`. Each epoch is a new permutation."""
        epoch, position = divmod(n, len(self))
        if epoch != self._epoch:
            rng = np.random.default_rng([self.config.seed, 0, epoch])
            order = rng.permutation(len(self)) if self.weights is None else draw_epoch(self.weights, rng)
            self._epoch, self._order = epoch, order
        return int(self._order[position])

    def get_image_index(self, item: int) -> int:
        return int(self.image_indices[item])

    def load_example(self, n: int, item: int) -> Batch:
        """Example `n`, made from `item`. Raises UnreadableImageError or CacheMissError."""
        config, model_config, a = self.config, self.model_config, self.model_config.architecture
        rng = np.random.default_rng([config.seed, 1, n])
        view, layout = self.choose_view(item, None if config.views else rng)
        x, phase = self._load_input(item, view), config.get_phase(n // config.batch_size)
        is_unconditional = rng.random() < config.condition_dropout
        u, noise = torch.tensor(rng.random()), self._sample_noise(rng)

        optional = {}
        if config.sample_posterior:
            optional["posterior_noise"] = self._sample_noise(rng)
        if self.features and self.is_resident is None:
            optional["features"] = self.features.read(item)
        if a.guidance_input:
            optional["guidance_scale"] = torch.tensor(
                sample_guidance_scale(rng) if phase == "distillation" else 1.0
            )
        if phase == "decoder":
            optional["pixels"] = self.load_pixels(item, view)
        if a.inpainting:
            optional["known_mask"] = torch.from_numpy(sample_known_mask(layout, a.side, rng))
        if is_unconditional:
            layout = Layout()
        elif model_config.colors:
            color_map = (
                self.color_maps.read(item)
                if self.color_maps
                else compute_color_maps(normalize_pixels(x[None]))[0]
            )
            layout = sample_color_labels(layout, color_map.numpy(), model_config.colors, rng)
        if config.augment_layouts:
            layout = drop_stuff(layout, rng)

        classes, boxes = self._encode_layout(layout, item, view, rng)
        if model_config.colors:
            optional["colors"] = encode_colors([layout], model_config)[0]
        return Batch(x, classes, boxes, u, noise, **optional)

    def choose_view(self, item: int, rng: np.random.Generator | None = None) -> tuple[View, Layout]:
        """A random view from `rng`, or else the item's fixed one: whole, then mirrored, then crops."""
        image_index, is_fixed = self.get_image_index(item), rng is None
        rng = rng or self._create_view_rng(item)
        view = (is_fixed and self._find_whole_view(item)) or self._sample_view(item, is_fixed, rng)
        max_objects = self.model_config.architecture.max_objects
        return view, self.dataset.get_layout(image_index, max_objects, rng, view)

    def get_fixed_view(self, item: int) -> View:
        return self._find_whole_view(item) or self.choose_view(item)[0]

    def load_view(self, item: int, view: View) -> Image.Image:
        size = self.model_config.image_size
        try:
            image = self.dataset.load_image(self.get_image_index(item), round(size * max(view.magnification)))
        except InputError as error:
            raise UnreadableImageError(str(error)) from None
        return view.transform_image(image, size, sharp=self.config.gentle_crops)

    def load_pixels(self, item: int, view: View | None = None) -> Tensor:
        """uint8 [H, W, 3], by default of the item's fixed view."""
        return torch.from_numpy(np.array(self.load_view(item, view or self.get_fixed_view(item))))

    def compute_view_keys(self) -> np.ndarray:
        """For each item, a hash of all that the pixels of its fixed view depend on."""
        image_hashes = self.dataset.hash_images()
        settings = (self.model_config.image_size, self.dataset.is_published, self.config.gentle_crops)
        descriptions = (
            repr((image_hashes[image_index], settings, self.get_fixed_view(item)))
            for item, image_index in enumerate(self.image_indices)
        )
        return np.array([hashlib.sha256(text.encode()).hexdigest() for text in descriptions], "S32")

    def _create_view_rng(self, item: int) -> np.random.Generator:
        image_id = self.dataset.get_id(self.get_image_index(item)).encode(errors="surrogateescape")
        return np.random.default_rng([zlib.crc32(image_id), self.view_indices[item] % 2**32])

    def _find_whole_view(self, item: int) -> View | None:
        """The item's fixed view, if it is not a crop."""
        view_index = self.view_indices[item]
        may_shrink = self.model_config.architecture.max_objects == MAX_OBJECTS
        return View(mirrored=bool(view_index)) if view_index in (0, 1) and not may_shrink else None

    def _sample_view(self, item: int, is_fixed: bool, rng: np.random.Generator) -> View:
        image_index, view_index = self.get_image_index(item), self.view_indices[item]
        layout = self.dataset.get_layout(image_index)
        if view_index < 0 and (subjects := [o for o in layout if self.zoom_vocabulary.find_id(o.label)]):
            areas = np.array([subject.area for subject in subjects])
            view = sample_gentle_view(rng, subjects[rng.choice(len(subjects), p=areas / areas.sum())].box)
        elif is_fixed and view_index in (0, 1):
            view = View(mirrored=bool(view_index))
        elif self.config.gentle_crops:
            view = sample_gentle_view(rng)
        else:
            view = sample_random_view(layout, self.dataset.get_size(image_index), rng)
        # No model has more slots, so crop rather than leave objects unlabeled.
        is_at_limit = self.model_config.architecture.max_objects == MAX_OBJECTS
        return _shrink_view(view, layout, MAX_OBJECTS, rng) if is_at_limit else view

    def _load_input(self, item: int, view: View) -> Tensor:
        if self.is_resident is None:
            return self.latents.read(item) if self.latents else self.load_pixels(item, view)
        if not self.is_resident[item]:
            raise UnreadableImageError(f"{self.dataset.get_path(self.get_image_index(item))} was not encoded")
        return torch.tensor(item)

    def _sample_noise(self, rng: np.random.Generator) -> Tensor:
        a = self.model_config.architecture
        return torch.from_numpy(rng.standard_normal((a.channels, a.side, a.side), np.float32))

    def _encode_layout(
        self, layout: Layout, item: int, view: View, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Classes [N] and boxes [N, 4]. The box in slot 0 describes the view."""
        width, height = self.dataset.get_size(self.get_image_index(item))
        x_scale, y_scale = view.magnification
        aspect_ratio = (width / x_scale) / (height / y_scale)
        if self.config.augment_layouts:
            aspect_ratio = jitter_aspect_ratio(aspect_ratio, rng)
        classes, boxes = layout_tensors([layout], self.model_config, aspect_ratio)
        if self.config.augment_layouts:
            boxes[0, 1:] = jitter_boxes(boxes[0, 1:], rng)
        if self.config.gentle_crops and not self.model_config.architecture.aspect_ratio:
            # An enlarged crop is blurred. Given the magnification, the network learns when to blur, and
            # the (1, 1) that sampling uses stays sharp.
            boxes[0, 0, 2:] = torch.tensor(view.magnification)
        return classes[0], boxes[0]


def normalize_pixels(x: Tensor) -> Tensor:
    """uint8 [B, H, W, 3] → [B, 3, H, W] in [−1, 1]."""
    return x.permute(0, 3, 1, 2) / 127.5 - 1


def _shrink_view(view: View, layout: Layout, max_objects: int, rng: np.random.Generator) -> View:
    """A random part of `view` that has at most `max_objects` objects, unless more than that coincide."""
    for _ in range(20):
        if len(view.transform_layout(layout)) <= max_objects:
            break
        low, high = np.reshape(view.window, (2, 2))
        margin, position = 0.2 * (high - low), rng.random(2)
        x0, y0, x1, y1 = np.concatenate([low + position * margin, high - (1 - position) * margin]).tolist()
        view = view._replace(window=(x0, y0, x1, y1))
    return view
