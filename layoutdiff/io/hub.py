"""Models from the Hugging Face Hub."""

import logging
from collections.abc import Sequence
from pathlib import Path

from layoutdiff.errors import DownloadError, get_first_line
from layoutdiff.io.download import Progress

# Images, cached latents and scores depend on these weights, so an upstream change must not reach them.
PINNED_REVISIONS = {
    "stabilityai/sd-vae-ft-ema": "f04b2c4b98319346dad8c65879f680b1997b204a",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
}

logger = logging.getLogger(__name__)


def fetch_hub_model(name: str, files: Sequence[str], progress: Progress | None = None) -> Path:
    """A directory with `files`: `name` itself if it is one, or else a snapshot of that Hub repository.

    A pinned model needs the network once. Any other is checked for an update with one request.
    """
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import constants, errors

    pinned_revision = PINNED_REVISIONS.get(name)
    snapshots = _list_cached_snapshots(name, files)
    if pinned_revision in snapshots:
        return snapshots[pinned_revision]
    latest_cached = None if pinned_revision else next(reversed(snapshots.values()), None)

    try:
        revision = _fetch_revision(name, files[0], pinned_revision)
    except Exception as error:  # the client raises its HTTP library's exceptions unchanged
        if latest_cached:
            if not constants.HF_HUB_OFFLINE:
                reason = _describe_error(error)
                logger.warning("could not check %s for updates: %s; using the cached revision", name, reason)
            return latest_cached
        if not isinstance(error, errors.HfHubHTTPError):
            raise _make_download_error(name, error) from None
        revision = pinned_revision  # the download retries if the Hub is busy, and explains a refusal
    if revision in snapshots:
        return snapshots[revision]
    if latest_cached:
        logger.warning("%s was updated on the Hub; downloading revision %.8s", name, revision)
    return _download_snapshot(name, files, revision, progress)


def _list_cached_snapshots(name: str, files: Sequence[str]) -> dict[str | None, Path]:
    """The snapshots that have all of `files`, by revision, in order of download."""
    from huggingface_hub import constants

    directory = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
    complete = (path for path in directory.glob("*") if all((path / file).is_file() for file in files))
    return {path.name: path for path in sorted(complete, key=lambda path: path.stat().st_mtime_ns)}


def _fetch_revision(name: str, file: str, revision: str | None) -> str | None:
    """The commit hash, in one attempt. With no network, `hf_hub_download` retries for 23 s or more."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(name, file, revision=revision)
    return get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).commit_hash


def _download_snapshot(
    name: str, files: Sequence[str], revision: str | None, progress: Progress | None
) -> Path:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class ProgressBar(tqdm):
        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if progress:
                progress(self.n, self.total)

    try:
        paths = [hf_hub_download(name, file, revision=revision, tqdm_class=ProgressBar) for file in files]
    except Exception as error:
        raise _make_download_error(name, error) from None
    return Path(paths[0]).parent


def _make_download_error(name: str, error: Exception) -> DownloadError:
    return DownloadError(f"could not fetch {name} from huggingface.co: {_describe_error(error)}")


def _describe_error(error: Exception) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.OfflineModeIsEnabled):
        return "it is not in the cache, and HF_HUB_OFFLINE is set"
    if not isinstance(error, OSError | ValueError | OverflowError | errors.HfHubHTTPError):
        return f"no connection ({get_first_line(error)})"
    # The client's first paragraph is the HTTP status, and the second is the reason.
    return " ".join(" ".join(str(error).split("\n\n")[:2]).split())[:400] or type(error).__name__
