"""An array per view, on disk: one small file each, named by a hash of all that it depends on.

Runs share the cache, and filling it can be interrupted at any point.
"""

import hashlib
import io
import uuid
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from layoutdiff.errors import NumericalError
from layoutdiff.io.files import get_cache_directory, translate_write_errors


class CacheMissError(LookupError):
    """The entry of `item` is missing or corrupt."""

    def __init__(self, item: int) -> None:
        super().__init__(item)
        self.item = item


class ViewCache:
    """`view_keys` identify each item's pixels, and `encoder_key` the function and weights applied to them."""

    def __init__(self, name: str, view_keys: np.ndarray, encoder_key: str) -> None:
        self.directory = get_cache_directory(name)
        self.view_keys, self.encoder_key = view_keys, encoder_key

    def get_path(self, item: int) -> Path:
        key = hashlib.sha256(self.view_keys[item] + self.encoder_key.encode()).hexdigest()[:32]
        return self.directory / key[:2] / f"{key}.npy"

    def read(self, item: int) -> Tensor:
        try:
            content = self.get_path(item).read_bytes()
        except FileNotFoundError:
            raise CacheMissError(item) from None
        if len(content) <= 4 or _compute_checksum(content[:-4]) != content[-4:]:
            raise CacheMissError(item)
        return torch.from_numpy(np.load(io.BytesIO(content)))

    def write(self, item: int, value: Tensor) -> None:
        """A .npy file followed by its CRC-32. With that, it needs no fsync, which is slower than a GPU."""
        np.save(buffer := io.BytesIO(), value.numpy())
        path = self.get_path(item)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")  # another run may be reading `path`
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(buffer.getvalue() + _compute_checksum(buffer.getvalue()))
            temporary_path.replace(path)

    def read_or_encode(self, items: Sequence[int], encode: Callable[[], Tensor]) -> Tensor:
        """The entries of `items`, stacked. On any miss, `encode` computes all of them."""
        try:
            return torch.stack([self.read(item) for item in items])
        except CacheMissError:
            values = encode().cpu()
        if values.is_floating_point() and not (values := values.half()).isfinite().all():
            raise NumericalError(f"the encoded {self.directory.name} are not finite; try precision=float32")
        for item, value in zip(items, values, strict=True):
            self.write(item, value)
        return values


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
