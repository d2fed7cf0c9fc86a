"""A run's directory: which run it belongs to, and the state that the run resumes from."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from layoutdiff.checkpoints.directory import CONFIG_FILE, WEIGHTS_FILE, read_config, read_model_directory
from layoutdiff.checkpoints.weights import GUIDE
from layoutdiff.data import LayoutDataset
from layoutdiff.errors import InputError
from layoutdiff.io.files import write_json
from layoutdiff.io.output_directory import claim_output_directory, require_same_settings
from layoutdiff.io.parsing import read_json
from train.config import TrainConfig
from train.config.schema import MUTABLE_KEYS
from train.config.stored import MANIFEST_FILE, parse_stored_config
from train.run.checkpoint import STATE_FILE, get_write_lock, load_checkpoint


class Run(NamedTuple):
    """What identifies a run: the contents of MANIFEST_FILE."""

    config: TrainConfig
    data_fingerprint: str  # of the file names and layouts
    image_fingerprint: str | None  # of the files' contents; format 1 has none

    def to_dict(self) -> dict[str, Any]:
        fingerprints = {
            "data_fingerprint": self.data_fingerprint,
            "image_fingerprint": self.image_fingerprint,
        }
        return self.config.to_dict() | fingerprints

    @classmethod
    def from_dataset(cls, config: TrainConfig, dataset: LayoutDataset) -> "Run":
        image_fingerprint = hashlib.sha256("".join(dataset.hash_images()).encode()).hexdigest()[:16]
        return cls(config, dataset.compute_fingerprint(), image_fingerprint)


@contextmanager
def claim_run_directory(directory: Path) -> Iterator[None]:
    """The directory must be new, or hold a run that no other process is training."""
    if (directory / MANIFEST_FILE).is_file():
        with get_write_lock(directory):  # wait for a killed run's detached writer
            pass
    with claim_output_directory(directory, MANIFEST_FILE, required_keys=["data_fingerprint"], option="out"):
        if (directory / WEIGHTS_FILE).is_file() and not (directory / STATE_FILE).is_file():
            raise InputError(
                f"{directory} holds a model but no {STATE_FILE} to resume from; choose another out"
            )
        yield


def write_manifest(run: Run) -> None:
    write_json(Path(run.config.out) / MANIFEST_FILE, run.to_dict())


def read_manifest(directory: Path) -> Run:
    path = directory / MANIFEST_FILE
    return _parse_run(read_json(path), path)


def load_state(directory: Path, verify: bool = True) -> dict[str, Any] | None:
    """The training state in the current format, if there is a checkpoint."""
    if (state := load_checkpoint(directory, verify)) is None:
        return None
    if state["format_version"] == 1:
        return _migrate_state(state, directory)
    if _get_identity(_parse_run(state["run"], directory / STATE_FILE)) != _get_identity(
        read_manifest(directory)
    ):
        raise InputError(f"{directory / STATE_FILE} belongs to a different run than {MANIFEST_FILE}")
    return state


def require_same_run(stored: Run, run: Run) -> None:
    directory = Path(run.config.out)
    stored_settings = json.loads(json.dumps(_get_fixed_settings(stored)))
    alternatives = f"out, or resume that run with python -m train {directory}"
    require_same_settings(stored_settings, _get_fixed_settings(run), directory, alternatives)
    remedy = f"choose another out, with init={directory} to build on it"
    if stored.data_fingerprint != run.data_fingerprint:
        raise InputError(f"{directory} holds a run on other data; {remedy}")
    if stored.image_fingerprint not in (None, run.image_fingerprint):
        raise InputError(
            f"images in {run.config.data} were replaced since the run in {directory} began; {remedy}"
        )


def require_same_phases(stored: TrainConfig, config: TrainConfig, step: int) -> None:
    """A phase's length can change only until the run, which is at `step`, has gone beyond it."""
    if stored.total_steps == stored.steps and config.total_steps == config.steps:
        return
    is_fixed = {
        "steps": step > min(stored.steps, config.steps),
        "distillation_steps": step > min(stored.decoder_start, config.decoder_start)
        or 0 in (stored.distillation_steps, config.distillation_steps),  # it adds an input to the network
        "decoder_steps": step > config.total_steps,
    }
    expected = {key: getattr(config, key) for key in is_fixed if is_fixed[key]}
    require_same_settings(stored.to_dict(), expected, Path(config.out), f"out, with init={config.out}")


def _parse_run(fields: Any, path: Path) -> Run:
    return Run(parse_stored_config(fields, path), fields["data_fingerprint"], fields.get("image_fingerprint"))


def _get_fixed_settings(run: Run) -> dict[str, Any]:
    return {key: value for key, value in run.config.to_dict().items() if key not in MUTABLE_KEYS}


def _get_identity(run: Run) -> tuple[Any, ...]:
    return _get_fixed_settings(run), run.data_fingerprint


def _migrate_state(state: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Format 1 kept the model's config and guide only in the saved model, which a kill may have preceded."""
    if not (directory / CONFIG_FILE).is_file():
        return state
    model_config = read_config(directory)
    tensors = read_model_directory(directory)[1] if model_config.guide else {}
    guide_tensors = {name: tensors[name] for name in tensors if name.startswith(GUIDE)}
    return state | {"model": model_config.to_dict(), "frozen": guide_tensors}
