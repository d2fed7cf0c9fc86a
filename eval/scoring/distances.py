"""Distances between two sets of features, in memory that does not grow with the sets."""

import gzip
import math
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, NamedTuple, Self

import numpy as np

from eval.networks.features import Extractor
from eval.results.provenance import hash_json
from eval.results.samples import Region
from eval.results.score import Interval
from eval.scoring.intervals import estimate_interval
from eval.scoring.metric import NotApplicableError
from layoutdiff.io.digests import hash_files
from layoutdiff.io.files import atomic_write, get_cache_directory

KERNEL_SAMPLE_SIZE = 2000  # rows used for the kernel distance, which compares all pairs
BLOCK_SIZE = 2048  # rows in memory at a time
CACHE_VERSION = 3  # increment it when image loading or preprocessing changes


class FeatureSet(NamedTuple):
    rows: np.ndarray  # [N, D]
    groups: np.ndarray  # [N], for the jackknife

    def select_rows(self, index: slice | np.ndarray) -> "FeatureSet":
        """In memory, and in float64."""
        return FeatureSet(np.array(self.rows[index], float), self.groups[index])


class Moments(NamedTuple):
    """Sums, so that a group can be subtracted from its set."""

    row_count: int
    total: np.ndarray
    products: np.ndarray

    @classmethod
    def from_rows(cls, rows: np.ndarray, mask: np.ndarray | None = None) -> Self:
        indices = np.arange(len(rows)) if mask is None else np.flatnonzero(mask)
        total, products = np.zeros(()), np.zeros(())
        for start in range(0, len(indices), BLOCK_SIZE):
            block = np.array(rows[indices[start : start + BLOCK_SIZE]], float)
            total, products = total + block.sum(axis=0), products + block.T @ block
        return cls(len(indices), total, products)

    def subtract_group(self, features: FeatureSet, group: int) -> "Moments":
        row_count, total, products = Moments.from_rows(features.rows, features.groups == group)
        return Moments(self.row_count - row_count, self.total - total, self.products - products)

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.row_count

    @property
    def covariance(self) -> np.ndarray:
        """The unbiased estimate."""
        return (self.products - np.outer(self.total, self.mean)) / (self.row_count - 1)


def extract_features(extractor: Extractor, regions: Sequence[Region]) -> np.ndarray:
    """[N, D] in float32, memory-mapped: the paper's 86,000 crops of COCO give 700 MB."""
    if (count := len(regions)) < 2:
        raise NotApplicableError(f"a distance needs at least 2 images per set, and one set has {count}")
    with tempfile.TemporaryFile() as file:
        for batch in extractor(regions):
            file.write(batch.astype(np.float32).tobytes())
        return _map_rows(file, count)


def extract_cached_features(extractor: Extractor, regions: Sequence[Region]) -> np.ndarray:
    """Keyed by the files' content and the network, so a moved or renamed set is a cache hit."""
    boxes = [region.item and region.item.box for region in regions]
    key = hash_json([CACHE_VERSION, extractor.cache_key, hash_files([r.path for r in regions]), boxes])
    path = get_cache_directory("statistics", f"{key[:32]}.gz")  # gzip is there for its checksum
    # A missing or corrupt entry is recomputed.
    with suppress(Exception), gzip.open(path) as entry, tempfile.TemporaryFile() as file:
        shutil.copyfileobj(entry, file)
        return _map_rows(file, len(regions))
    rows = extract_features(extractor, regions)
    # The cache may be read-only or full.
    with suppress(OSError), atomic_write(path) as temporary, gzip.open(temporary, "wb", 0) as output:
        output.writelines(row.tobytes() for row in rows)
    return rows


def _map_rows(file: IO[bytes], count: int) -> np.ndarray:
    """The mapping stays valid after the file is closed."""
    file.flush()
    return np.memmap(file, np.float32, "r", shape=(count, file.tell() // (4 * count)))


def compute_frechet_distance(a: Moments, b: Moments) -> float:
    """‖μ_a − μ_b‖² + tr(Σ_a + Σ_b − 2·√(Σ_a·Σ_b)).

    With Σ_a = R·Rᵀ, the product has the eigenvalues of the symmetric Rᵀ·Σ_b·R, which are far faster to find.
    """
    sigma_a, sigma_b = a.covariance, b.covariance
    try:
        root = np.linalg.cholesky(sigma_a)
    except np.linalg.LinAlgError:  # singular, as with fewer samples than features
        variances, basis = np.linalg.eigh(sigma_a)
        root = basis * np.sqrt(variances.clip(min=0))
    root_trace = np.sqrt(np.linalg.eigvalsh(root.T @ sigma_b @ root).clip(min=0)).sum()
    return max(
        float(np.square(a.mean - b.mean).sum() + sigma_a.trace() + sigma_b.trace() - 2 * root_trace), 0.0
    )


def _reduce_to_span(*sets: np.ndarray) -> list[np.ndarray]:
    """The same Fréchet distances in fewer dimensions, if there are fewer rows than features."""
    if sum(map(len, sets)) >= sets[0].shape[1]:
        return list(sets)
    coordinates = np.linalg.qr(np.concatenate(sets, dtype=float).T, mode="r").T
    return np.split(coordinates, np.cumsum([len(rows) for rows in sets[:-1]]))


def estimate_frechet_distance(a: FeatureSet, b: FeatureSet) -> tuple[float, Interval | None]:
    a, b = map(FeatureSet, _reduce_to_span(a.rows, b.rows), (a.groups, b.groups))
    moments_a, moments_b = Moments.from_rows(a.rows), Moments.from_rows(b.rows)

    def compute_without(group: int) -> float:
        return compute_frechet_distance(
            moments_a.subtract_group(a, group), moments_b.subtract_group(b, group)
        )

    value = compute_frechet_distance(moments_a, moments_b)
    return value, estimate_interval(value, compute_without, a.groups, b.groups)


def describe_sample_bias(*sets: FeatureSet) -> list[str]:
    """A note if a set is too small to estimate the covariance."""
    if min(len(features.rows) for features in sets) >= (dimensions := sets[0].rows.shape[1]):
        return []
    return [f"biased upward with fewer samples than the {dimensions:,} features: compare at equal sizes only"]


def compute_kernel_distance(a: FeatureSet, b: FeatureSet) -> float:
    """Squared MMD with a cubic kernel, as in KID (Bińkowski et al. 2018).

    It is unbiased at any size if each pair is independent, so it omits the pairs within a group. An image
    resembles its own layout's real image, and those pairs would make the distance too low.
    """

    def compute_mean_kernel(x: FeatureSet, y: FeatureSet) -> float:
        kernel = (x.rows @ y.rows.T / x.rows.shape[1] + 1) ** 3
        return float(kernel.mean(where=x.groups[:, None] != y.groups))

    return compute_mean_kernel(a, a) + compute_mean_kernel(b, b) - 2 * compute_mean_kernel(a, b)


def estimate_kernel_distance(a: FeatureSet, b: FeatureSet) -> tuple[float, Interval | None]:
    def compute_without(group: int) -> float:
        return compute_kernel_distance(a.select_rows(a.groups != group), b.select_rows(b.groups != group))

    value = compute_kernel_distance(a, b)
    return value, estimate_interval(value, compute_without, a.groups, b.groups, bounds=(-math.inf, math.inf))


def compute_real_baseline(
    generated: np.ndarray, real: np.ndarray, with_kernel_distance: bool = True
) -> dict[str, float]:
    """The distances between two halves of the real features, if each half has at least two.

    The Fréchet distance grows as sets shrink, so `halved` is the figure to compare with `real`: the
    first half replaced by as many generated images, of the same layouts if the rows are aligned.
    """
    if (size := min(len(real) // 2, len(generated))) < 2:
        return {}
    halves = _reduce_to_span(generated[:size], real[:size], real[size : 2 * size])
    generated_half, first, second = map(Moments.from_rows, halves)
    baseline = {
        "halved": compute_frechet_distance(generated_half, second),
        "real": compute_frechet_distance(first, second),
    }
    if with_kernel_distance:
        independent = FeatureSet(real, np.arange(len(real)))
        real_halves = independent.select_rows(slice(size)), independent.select_rows(slice(size, 2 * size))
        baseline["real_kernel_distance"] = compute_kernel_distance(*real_halves)
    return baseline
