"""Safetensors files with a checksum of their tensors in the header."""

import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from layoutdiff.errors import InputError, get_first_line

CHECKSUM_KEY = "layoutdiff_crc32"
MAX_RESIDENT_BYTES = 2**26  # reopening a small file for each tensor takes longer than reading it


class TensorFiles(Mapping[str, Tensor]):
    """Verified files; a large one is read one tensor at a time. `paths` maps a name prefix to each file."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._locations: dict[str, tuple[Path, str]] = {}
        self._resident: dict[str, Tensor] = {}
        self.meta_tensors: dict[str, Tensor] = {}  # the shapes and dtypes
        for prefix, path in paths.items():
            try:
                self._add_file(prefix, path)
            except (SafetensorError, FileNotFoundError) as error:
                raise InputError(f"{path} is missing or corrupt: {get_first_line(error)}") from None

    def _add_file(self, prefix: str, path: Path) -> None:
        with safe_open(path, "pt") as file:
            names, expected = sorted(file.keys()), (file.metadata() or {}).get(CHECKSUM_KEY)
            if path.stat().st_size <= MAX_RESIDENT_BYTES:
                self._resident |= {prefix + name: file.get_tensor(name).clone() for name in names}
        checksum = 0
        for name in names:
            self._locations[prefix + name] = path, name
            tensor = self[prefix + name]
            self.meta_tensors[prefix + name] = tensor.to("meta")
            if expected is not None:  # format version 1 has none
                checksum = zlib.crc32(get_bytes(tensor), checksum)
        if expected not in (None, f"{checksum:08x}"):
            raise InputError(f"{path} is corrupt: its checksum is {checksum:08x}, not the stored {expected}")

    def __getitem__(self, name: str) -> Tensor:
        if name in self._resident:
            return self._resident[name]
        path, stored_name = self._locations[name]
        # Reopened each time, or the whole mapped file would stay resident beside the network's copy.
        with safe_open(path, "pt") as file:
            return file.get_tensor(stored_name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)


def write_tensor_file(path: Path, tensors: Mapping[str, Tensor]) -> None:
    tensors, checksum = {name: tensor.detach().contiguous().cpu() for name, tensor in tensors.items()}, 0
    for name in sorted(tensors):
        checksum = zlib.crc32(get_bytes(tensors[name]), checksum)
    save_file(tensors, path, {CHECKSUM_KEY: f"{checksum:08x}"})


def get_bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
