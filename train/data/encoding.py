"""From pixels to training targets: in each step, or once per fixed view, into the caches."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import batched, chain, pairwise
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from tqdm import tqdm

from layoutdiff.autoencoder import create_autoencoder
from layoutdiff.autoencoder.latent import AUTOENCODER_FILES
from layoutdiff.config import ModelConfig
from layoutdiff.io.digests import hash_file_set
from layoutdiff.io.hub import PINNED_REVISIONS, fetch_hub_model
from layoutdiff.perception.pretrained import DINOV2, PRETRAINED_FILES
from train.config import TrainConfig
from train.data.cache import ViewCache
from train.data.colors import compute_chroma, compute_color_maps
from train.data.examples import Batch, Examples, UnreadableImageError, normalize_pixels
from train.data.loader import Loader
from train.losses.features import FeatureExtractor

GPU_BATCH_SIZE = 32
MAX_RESIDENT_FRACTION = 0.5  # of the GPU's free memory; the rest is for the activations
MIN_CHROMA = 0.012


class TargetEncoder:
    """The frozen networks of a run."""

    def __init__(
        self, config: TrainConfig, model_config: ModelConfig, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.config, self.model_config, self.device = config, model_config, device
        self.autoencoder = create_autoencoder(model_config, device, dtype)
        self.feature_extractor = FeatureExtractor(device, dtype)

    def encode_latents(self, pixels: Tensor) -> Tensor:
        """The posterior's mean and, with `sample_posterior`, its standard deviation as further channels."""
        if self.config.sample_posterior:
            return torch.cat(self.autoencoder.encode_posterior(pixels), dim=1)
        return self.autoencoder.encode(pixels)

    def encode_batch(self, batch: Batch, with_features: bool) -> Batch:
        """`batch` on the device, with `x` the clean input, and with whatever the caches did not supply."""
        batch = Batch(*(tensor.to(self.device, non_blocking=True) for tensor in batch))
        if batch.x.dtype == torch.uint8:
            pixels = normalize_pixels(batch.x)
            batch = batch._replace(x=self.encode_latents(pixels))
            if with_features:
                batch = batch._replace(features=self.feature_extractor.extract_from_pixels(pixels))
        if self.config.sample_posterior:
            mean, std = batch.x.float().chunk(2, dim=1)
            return batch._replace(x=mean + std * batch.posterior_noise)
        return batch._replace(x=batch.x.float())


def create_loader(examples: Examples, encoder: TargetEncoder, accelerator: Accelerator) -> Loader:
    """With `views`, a latent model's loader reads from the caches, which are filled first."""
    config, model_config = examples.config, examples.model_config
    if not (model_config.autoencoder and config.views):
        return Loader(examples)

    view_keys = examples.compute_view_keys()
    latents_key = repr(
        (_identify_weights(model_config.autoencoder, AUTOENCODER_FILES), config.sample_posterior)
    )
    examples.latents = ViewCache("latents", view_keys, latents_key)
    # Each cache, and the function of the pixels that it holds.
    encoders: dict[ViewCache, Callable[[Tensor], Tensor]] = {examples.latents: encoder.encode_latents}
    if config.alignment:
        examples.features = ViewCache("patches", view_keys, _identify_weights(DINOV2, PRETRAINED_FILES))
        encoders[examples.features] = encoder.feature_extractor.extract_from_pixels
    if model_config.colors:
        examples.color_maps = ViewCache("color-maps", view_keys, "")
        encoders[examples.color_maps] = compute_color_maps
    if config.subject_weighting:
        encoders[chroma := ViewCache("chroma", view_keys, "")] = compute_chroma

    def encode_views(items: Sequence[int], pixels: Tensor) -> None:
        pixels = normalize_pixels(pixels.to(encoder.device))
        for cache, encode in encoders.items():
            cache.read_or_encode(items, partial(encode, pixels))

    loader = Loader(examples, encode_views)
    _fill_caches(loader, list(encoders), accelerator)
    if config.subject_weighting:
        _exclude_monochrome_views(loader, chroma)
    if encoder.device.type == "cuda":
        torch.cuda.empty_cache()
        loader.make_resident(encoder.device, MAX_RESIDENT_FRACTION * torch.cuda.mem_get_info()[0])
    return loader


def _identify_weights(name: str, files: Sequence[str]) -> str:
    """A pinned model is identified by its revision, so that filled caches need no download."""
    if name in PINNED_REVISIONS and not Path(name).is_dir():
        return PINNED_REVISIONS[name]
    directory = fetch_hub_model(name, files)
    return hash_file_set([directory / file for file in files])


def _fill_caches(loader: Loader, caches: list[ViewCache], accelerator: Accelerator) -> None:
    """Each process has its own random order and skips what exists, so concurrent ones share the work."""
    examples = loader.examples

    def is_missing(item: int) -> bool:
        return not all(cache.get_path(item).is_file() for cache in caches)

    def encode_readable_views(futures: dict[int, Future[Tensor]]) -> None:
        assert loader.encode_views
        pixels = {}
        for item, future in futures.items():
            try:
                pixels[item] = future.result()
            except UnreadableImageError as error:
                loader.report_unreadable_image(item, error)
        if pixels:
            loader.encode_views(list(pixels), torch.stack(list(pixels.values())))

    missing = list(filter(is_missing, np.random.default_rng().permutation(len(examples)).tolist()))
    is_hidden = not missing or not accelerator.is_main_process
    batch_size = GPU_BATCH_SIZE if accelerator.device.type == "cuda" else 1
    with (
        ThreadPoolExecutor(max(examples.config.workers, 1)) as pool,
        tqdm(missing, "encoding", unit="view", disable=is_hidden) as items,
    ):
        batches = (
            {item: pool.submit(examples.load_pixels, item) for item in batch}
            for batch in batched(filter(is_missing, items), batch_size)
        )
        for batch, _ in pairwise(chain(batches, [{}])):  # the next batch loads while this one is encoded
            encode_readable_views(batch)
    accelerator.wait_for_everyone()


def _exclude_monochrome_views(loader: Loader, chroma: ViewCache) -> None:
    """Nothing in a layout predicts them, so they would only add gray images. Unless they are the norm."""
    entries = (loader.read_entries([chroma], item) for item in range(len(loader.examples)))
    is_monochrome = np.array([any(value < MIN_CHROMA for value in entry) for entry in entries])
    if loader.examples.weights is not None and is_monochrome.mean() < 0.5:
        loader.examples.weights[is_monochrome] = 0
