"""Batches from worker processes. The main process recovers from whatever a worker cannot load."""

import signal
import sys
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched, count

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate
from tqdm import tqdm

from layoutdiff.errors import InputError
from train.data.cache import CacheMissError, ViewCache
from train.data.examples import Batch, Examples, UnreadableImageError
from train.run.signals import STOP_SIGNALS

MAX_UNREADABLE_IMAGES = 1000


class Loader:
    """`encode_views` writes the cache entries of some items, given their uint8 pixels."""

    def __init__(
        self, examples: Examples, encode_views: Callable[[Sequence[int], Tensor], None] | None = None
    ) -> None:
        self.examples, self.encode_views = examples, encode_views
        self.unreadable_images: set[int] = set()
        self.resident_tensors: dict[str, Tensor] = {}  # by Batch field, with one row per item

    def load_batches(self, index_ranges: Iterable[range], workers: int = 0) -> Generator[Batch, None, None]:
        """One batch per range of example indices."""
        data_loader = DataLoader(
            _BatchDataset(self.examples),
            batch_size=None,
            sampler=index_ranges,
            num_workers=workers,
            # Forked workers share the index. With Python 3.14's default, a fork server, they also exit
            # if a signal to the process group kills the server.
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            worker_init_fn=_ignore_stop_signals,
            pin_memory=torch.cuda.is_available(),
            generator=torch.Generator(),  # otherwise starting the loader advances the global generator
        )
        with _block_stop_signals():
            results = iter(data_loader)
        for result in results:
            batch = result if isinstance(result, Batch) else default_collate(list(map(self._recover, result)))
            yield batch._replace(**{name: rows[batch.x] for name, rows in self.resident_tensors.items()})

    def make_resident(self, device: torch.device, max_bytes: float) -> None:
        """Hold the cached latents and features on `device`, if they fit. Workers then send only indices."""
        examples = self.examples
        caches = {name: c for name, c in [("x", examples.latents), ("features", examples.features)] if c}
        tensors, is_resident = dict[str, Tensor](), np.zeros(len(examples), bool)
        for chunk in batched(tqdm(range(len(examples)), "loading", unit="view", leave=False, delay=2), 256):
            entries = {item: self.read_entries(caches.values(), item) for item in chunk}
            items = [item for item in chunk if entries[item]]
            columns = list(map(torch.stack, zip(*(entries[item] for item in items), strict=True)))
            if len(examples) * sum(column[0].nbytes for column in columns) > max_bytes:
                return
            for name, column in zip(caches, columns, strict=bool(items)):
                if name not in tensors:
                    tensors[name] = column.new_zeros(len(examples), *column.shape[1:], device=device)
                tensors[name][items] = column.to(device)
            is_resident[items] = True
        self.resident_tensors, examples.is_resident = tensors, is_resident

    def report_unreadable_image(self, item: int, error: UnreadableImageError) -> None:
        """Once per image. Many unreadable images mean a failed disk, and end the run."""
        dataset, image_index = self.examples.dataset, self.examples.get_image_index(item)
        if image_index not in self.unreadable_images:
            self.unreadable_images.add(image_index)
            tqdm.write(f"skipping an unreadable image: {error}", sys.stderr)
        if len(self.unreadable_images) > min(len(dataset) / 2, MAX_UNREADABLE_IMAGES):
            raise InputError(
                f"{len(self.unreadable_images):,} of {len(dataset):,} images in {dataset.root} "
                f"are unreadable; the last: {error}"
            )

    def _recover(self, n: int) -> Batch:
        """Example `n`. The next item in the epoch's order replaces one whose image is unreadable."""
        items = map(self.examples.get_item, count(n))
        while True:
            item = next(items)
            try:
                return self._load_or_encode(item, partial(self.examples.load_example, n, item))
            except UnreadableImageError as error:
                self.report_unreadable_image(item, error)

    def read_entries(self, caches: Collection[ViewCache], item: int) -> list[Tensor]:
        """One per cache, or none if the item's image is unreadable."""
        try:
            return self._load_or_encode(item, lambda: [cache.read(item) for cache in caches])
        except UnreadableImageError as error:
            self.report_unreadable_image(item, error)
            return []

    def _load_or_encode[T](self, item: int, load: Callable[[], T]) -> T:
        try:
            return load()
        except CacheMissError:
            assert self.encode_views, "examples with a cache need encode_views"
            self.encode_views([item], self.examples.load_pixels(item)[None])
        return load()


class _BatchDataset(Dataset[Batch | list[int]]):
    def __init__(self, examples: Examples) -> None:
        self.examples = examples

    def __getitem__(self, indices: range) -> Batch | list[int]:
        """The batch, or its indices if the main process has to load it."""
        examples = self.examples
        try:
            return default_collate([examples.load_example(n, examples.get_item(n)) for n in indices])
        except (UnreadableImageError, CacheMissError):
            return list(indices)


def _ignore_stop_signals(worker_index: int) -> None:
    """A scheduler or Ctrl-C signals the whole process group, but the workers must outlive the last step."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def _block_stop_signals() -> Iterator[None]:
    """Workers inherit the signal mask, which protects them until `_ignore_stop_signals` has run."""
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
