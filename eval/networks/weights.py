"""The metrics' published weights. A value from any other weights does not get the metric's name."""

import hashlib
import io
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from layoutdiff.errors import InputError
from layoutdiff.io.digests import hash_file
from layoutdiff.io.download import download_file
from layoutdiff.paper import metric_files

if TYPE_CHECKING:
    from torch import Tensor

INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
ALEXNET_SHA256 = "7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02"


class Weights(NamedTuple):
    path: Path
    sha256: str
    is_published: bool

    @classmethod
    def from_file(cls, path: Path, published_sha256_prefix: str) -> Self:
        sha256 = hash_file(path)
        return cls(path, sha256, sha256.startswith(published_sha256_prefix))

    def get_metric_name(self, published_name: str, description: str) -> str:
        return published_name if self.is_published else f"{description} by unrecognised weights"

    def to_dict(self) -> dict[str, str]:
        return {"network": self.path.name, "network_sha256": self.sha256}

    def load_tensors(self) -> dict[str, "Tensor"]:
        import torch

        from layoutdiff.checkpoints.pickles import load_tensor_file

        # PyTorch's restricted unpickler refuses the format from before 1.6, which a published file may have.
        # Only bytes with a published file's full SHA-256 are unpickled without the restriction.
        content = self.path.read_bytes()
        if hashlib.sha256(content).hexdigest() in (INCEPTION_SHA256, ALEXNET_SHA256):
            return torch.load(io.BytesIO(content), "cpu", weights_only=False)
        if not isinstance(tensors := load_tensor_file(self.path), dict):
            raise InputError(f"{self.path} is not a state dict")
        return tensors


def fetch_file(url: str) -> Path:
    return download_file(url, metric_files.get_cache_path(url))


class PublishedWeights(NamedTuple):
    url: str
    sha256_prefix: str

    def resolve(self, path: Path | None) -> Weights:
        """The file at `path`, or else the published one."""
        return Weights.from_file(path or fetch_file(self.url), self.sha256_prefix)


INCEPTION = PublishedWeights(metric_files.INCEPTION_URL, INCEPTION_SHA256)
ALEXNET = PublishedWeights(metric_files.ALEXNET_URL, ALEXNET_SHA256)
YOLO_V4 = PublishedWeights(metric_files.YOLO_V4_URL, "e8a4f6c62188738d")
YOLO_V4_CONFIG = metric_files.YOLO_V4_CONFIG_URL

# These are downloaded by the Hub's client.
DINOV2_SHA256_PREFIX = "ae1e99fcefd534ed"
DETR_SHA256_PREFIX = "830f5e2eeaada8c8"
RESNET_SHA256_PREFIX = "9c6061af1f450bb0"
