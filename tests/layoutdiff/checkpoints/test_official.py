"""Against the authors' own outputs. LAYOUTDIFF_TEST_ALL=1 adds the large networks."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
import torch

from layoutdiff import InputError, LayoutDiffusionPipeline
from layoutdiff.checkpoints import read_model, tensor_files
from layoutdiff.checkpoints.official import read_official
from layoutdiff.config import PAPER_ARCHITECTURES
from layoutdiff.errors import DownloadError
from layoutdiff.runtime.private_api import has_cpu_bfloat16
from tests.helpers import compute_relative_error
from tests.official import stand_in
from tests.official.files import create_empty_state_dict

SMALL = ["coco-128-small", "coco-256-latent"]
NAMES = list(PAPER_ARCHITECTURES) if os.environ.get("LAYOUTDIFF_TEST_ALL") else SMALL


def measure_errors(pipe, name):
    """Of the bare network, and of the optimised copy that sampling runs."""
    with np.load(stand_in.TENSORS.parent / "expected" / f"{name}.npz") as arrays:
        e = {key: torch.from_numpy(arrays[key]) for key in arrays}
    a, stride = pipe.config.architecture, int(e["stride"])
    x = stand_in.noise("x", [1, a.channels, a.side, a.side], 0).expand(2, -1, -1, -1)
    x, t, *layouts = (tensor.to(pipe.device) for tensor in (x, e["t"].expand(2), e["classes"], e["boxes"]))
    outputs = pipe.model(x, t, *layouts), pipe.runner(x, t, pipe.runner.compute_condition(*layouts))
    return [compute_relative_error(output[:, :, ::stride, ::stride].cpu(), e["output"]) for output in outputs]


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("official") / "small.pt"
    torch.save(stand_in.state_dict("coco-128-small"), path)
    return path


@pytest.mark.parametrize("name", NAMES)
def test_matches_the_authors_in_float32(tmp_path, name):
    torch.save(stand_in.state_dict(name), tmp_path / "model.pt")
    pipe = LayoutDiffusionPipeline.from_pretrained(tmp_path / "model.pt", "cpu", "float32")
    (tmp_path / "model.pt").unlink()
    print(name, errors := measure_errors(pipe, name))
    assert max(errors) < 1e-4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", NAMES)
def test_matches_the_authors_on_cuda(tmp_path, name, caplog):
    torch.save(stand_in.state_dict(name), tmp_path / "model.pt")
    for dtype, tolerance in [("float16", 5e-3), ("bfloat16", 3e-2)]:
        pipe = LayoutDiffusionPipeline.from_pretrained(tmp_path / "model.pt", "cuda", dtype)
        print(name, dtype, errors := measure_errors(pipe, name))
        assert max(errors) < tolerance and "Triton" not in caplog.text
    (tmp_path / "model.pt").unlink()


@pytest.mark.skipif(not has_cpu_bfloat16(), reason="needs a CPU with bfloat16")
def test_matches_the_authors_in_bfloat16(small_file):
    pipe = LayoutDiffusionPipeline.from_pretrained(small_file, "cpu")
    print(errors := measure_errors(pipe, "coco-128-small"))
    assert pipe.dtype == torch.bfloat16 and max(errors) < 3e-2


def test_a_model_in_bfloat16_saves_without_loss(small_file, tmp_path):
    LayoutDiffusionPipeline.from_pretrained(small_file, "cpu", "bfloat16").save_pretrained(tmp_path)
    saved, original = read_model(tmp_path)[1], read_official(small_file)[1]
    assert all(torch.equal(saved[name], original[name]) for name in original)


@pytest.mark.parametrize("name", PAPER_ARCHITECTURES)
def test_architecture_and_vocabulary_follow_from_the_tensors(tmp_path, name):
    torch.save(create_empty_state_dict(name), tmp_path / "a.pt")
    config, _ = read_official(tmp_path / "a.pt")
    assert config.architecture == PAPER_ARCHITECTURES[name]
    assert config.vocabulary.find_id("sky") == (11 if name.startswith("vg") else 157)
    assert bool(config.autoencoder) == name.endswith("latent")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop("out.2.bias"), "missing tensors .* out.2.bias"),
        (lambda t: t.update(extra=torch.zeros(1)), "unexpected tensors"),
        (lambda t: t.update({"out.2.bias": torch.zeros(3)}), r"out.2.bias has shape \[3\], not \[6\]"),
        (lambda t: t.update({"layout_encoder.obj_class_embedding.weight": torch.zeros(9, 9)}), "9 classes"),
        (lambda t: t.update(step=3), "not a bare state dict"),
    ],
)
def test_a_file_that_does_not_match_is_rejected_with_the_cause(tmp_path, change, message):
    change(tensors := create_empty_state_dict("coco-128"))
    torch.save(tensors, tmp_path / "a.pt")
    with pytest.raises(InputError, match=message):
        read_model(tmp_path / "a.pt")


def test_a_file_cannot_run_code(tmp_path):
    class MakesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": MakesDirectory()}, tmp_path / "a.pt")
    with pytest.raises(InputError, match="plain tensors"):
        read_model(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_a_rejected_file_of_the_legacy_format_is_identified(tmp_path):
    torch.save({"path": tmp_path}, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"format of PyTorch before 1\.6"):
        read_model(tmp_path / "a.pt")


def test_a_release_resumes_converts_and_is_fetched_once(mirror, cache, small_file):
    mirror.files["coco-128.pt"], mirror.cut_at = small_file.read_bytes(), 50_000_000
    with pytest.raises(DownloadError, match=r"manually and save it as .*coco-128\.pt"):
        read_model("coco-128")
    assert not (cache / "models/coco-128.pt").exists()

    mirror.cut_at, progress = None, []
    _, tensors = read_model("coco-128", lambda done, total: progress.append(done / total))
    assert mirror.requests[-1][1] > 40_000_000 and progress[-1] == 1
    assert torch.equal(tensors["stem.weight"], torch.load(small_file, mmap=True)["input_blocks.0.0.weight"])

    mirror.requests.clear()
    read_model("coco-128")
    assert not mirror.requests and {path.suffix for path in cache.rglob("*.pt*")} <= {".lock"}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<!DOCTYPE html><title>Quota exceeded</title>", "a web page"), (b"junk", "plain tensors")],
)
def test_a_bad_download_does_not_block_the_next(mirror, cache, content, message):
    mirror.files["vg-128.pt"] = content
    for attempt in (1, 2):
        with pytest.raises(DownloadError, match=f"{message}.*manually"):
            read_model("vg-128")
        assert len(mirror.requests) == attempt
    assert not (cache / "models/vg-128").exists()


def test_a_cached_release_of_format_version_1_gets_the_mask(tiny_model, cache):
    directory = shutil.copytree(tiny_model, cache / "models/coco-128")
    config = json.loads((directory / "config.json").read_text())
    del config["architecture"]["mask_padding"]
    (directory / "config.json").write_text(json.dumps(config | {"format_version": 1}))
    assert not read_model(directory)[0].architecture.mask_padding
    assert read_model("coco-128")[0].architecture.mask_padding


def test_an_unwritable_cache_names_the_variable_that_moves_it(mirror, cache):
    cache.touch()  # not even root can create a directory in a file
    with pytest.raises(OSError, match=r"cannot write .*coco-128.*LAYOUTDIFF_CACHE"):
        read_model("coco-128")


def test_a_corrupt_cached_release_says_how_to_download_it_again(tiny_model, cache):
    os.truncate(shutil.copytree(tiny_model, cache / "models/vg-128") / "model.safetensors", 999)
    with pytest.raises(InputError, match=r"corrupt.*Delete .*vg-128 to download it again"):
        read_model("vg-128")


def test_a_full_disk_keeps_the_download_and_no_partial_model(mirror, cache, monkeypatch):
    def fill_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (cache / "models").mkdir(parents=True)
    torch.save(
        create_empty_state_dict("coco-128-small"), cache / "models/coco-128.pt"
    )  # as if downloaded manually
    monkeypatch.setattr(tensor_files, "save_file", fill_disk)
    with pytest.raises(OSError, match=r"No space left.*The download is kept"):
        read_model("coco-128")
    assert (cache / "models/coco-128.pt").exists() and not any((cache / "models/coco-128").iterdir())
