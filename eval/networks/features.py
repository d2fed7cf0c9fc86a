"""The feature extractors, which run one batch at a time."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from eval.networks.weights import DINOV2_SHA256_PREFIX, INCEPTION, RESNET_SHA256_PREFIX, Weights
from eval.results.samples import Region
from layoutdiff import InputError
from layoutdiff.io.threads import map_files
from layoutdiff.perception.imagenet import preprocess_imagenet
from layoutdiff.perception.pretrained import DINOV2, RESNET, load_pretrained
from layoutdiff.runtime import hardware

BATCH_SIZE = 32


class Extractor(ABC):
    weights: Weights
    method: dict[str, Any]  # the network and its settings, as recorded with a score

    @property
    def cache_key(self) -> Any:
        """Everything that the features depend on."""
        return self.method

    @abstractmethod
    def forward(self, images: list[Image.Image]) -> Tensor: ...

    def __call__(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        """[B, features] in float64, in order. Only one batch of images is in memory at a time."""
        with tqdm(total=len(regions), desc="features", disable=None, leave=False) as progress:
            for batch in batched(regions, BATCH_SIZE):
                with torch.no_grad():
                    features = self.forward(map_files(lambda region: region.load(), batch, "reading"))
                if not features.isfinite().all():
                    raise InputError(f"{self.weights.path} is corrupt: its features are not finite")
                yield features.cpu().double().numpy()
                progress.update(len(batch))


class Inception(Extractor):
    """torch-fidelity's port of TensorFlow's network, which includes TensorFlow 1's resizing."""

    def __init__(self, layer: str, weights: Path | None, device: str | None, side: int | None = None) -> None:
        self.device, self.side = hardware.choose_device(device), side
        self.weights = INCEPTION.resolve(weights)
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        # The library unpickles without restriction, so it gets a copy that holds only tensors.
        torch.save(self.weights.load_tensors(), buffer := io.BytesIO())
        buffer.seek(0)
        try:
            self.network = FeatureExtractorInceptionV3("inception-v3-compat", [layer], buffer)
        except RuntimeError:
            raise InputError(f"{self.weights.path} is not torch-fidelity's Inception network") from None
        self.network.to(self.device, memory_format=torch.channels_last)
        self.method = self.weights.to_dict() | {"features": layer, "resized_first_to": side}

    def forward(self, images: list[Image.Image]) -> Tensor:
        if self.side:
            images = [image.resize((self.side, self.side), Image.Resampling.BICUBIC) for image in images]
        batches = (np.stack([np.asarray(i) for i in group]) for _, group in groupby(images, lambda i: i.size))
        return torch.cat(
            [self.network(torch.from_numpy(b).permute(0, 3, 1, 2).to(self.device))[0] for b in batches]
        )


class HubExtractor(Extractor):
    """A `transformers` model, from the Hub or a directory."""

    def __init__(self, class_name: str, name: str, sha256_prefix: str, device: str | None, side: int) -> None:
        self.device, self.side = hardware.choose_device(device), side
        self.network, file = load_pretrained(class_name, name, self.device)
        self.weights = Weights.from_file(file, sha256_prefix)
        self.method = self.weights.to_dict() | {"network": name, "side": side}

    @property
    def cache_key(self) -> Any:
        return [self.method, self.network.config.to_json_string()]


class ResNet(HubExtractor):
    """The pooled features of an ImageNet classifier, as Inception's are."""

    def __init__(self, weights: Path | None, device: str | None) -> None:
        super().__init__("ResNetModel", str(weights or RESNET), RESNET_SHA256_PREFIX, device, side=224)

    def forward(self, images: list[Image.Image]) -> Tensor:
        return self.network(preprocess_imagenet(images, self.side, self.device)).pooler_output.flatten(1)


class Dinov2(HubExtractor):
    """The class token, concatenated with the mean of the patch tokens if `patches` is set."""

    def __init__(
        self, weights: Path | None, device: str | None, side: int = 224, patches: bool = False
    ) -> None:
        super().__init__("Dinov2Model", str(weights or DINOV2), DINOV2_SHA256_PREFIX, device, side)
        self.patches = self.method["patches"] = patches

    def forward(self, images: list[Image.Image]) -> Tensor:
        tokens = self.network(preprocess_imagenet(images, self.side, self.device)).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1) if self.patches else tokens[:, 0]
