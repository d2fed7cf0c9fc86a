import json
import os
import shutil
from functools import partial

import numpy as np
import pytest
import torch
import torch_fidelity
import torchvision
from PIL import Image, ImageFilter

from eval import box_ap, cas, diversity, fid, inception_score, region_accuracy, scene_fid
from eval.networks import classifier
from eval.results.samples import Samples
from layoutdiff import InputError
from layoutdiff.errors import DownloadError
from layoutdiff.layout.class_names import COCO_STUFF
from tests.eval.helpers import MeanColor, derive_run, generate_run, update_json, write_solid_images
from tests.eval.synthetic import write_inception
from tests.helpers import create_tiny_pipeline, run_python

RED, BLUE = (255, 0, 0), (0, 0, 255)


def test_fid_and_is_equal_torch_fidelitys_but_synthetic_weights_change_their_names(
    sampled_run, mirror, tmp_path
):
    write_inception(weights := tmp_path / "inception.pth")
    generated, real = sampled_run / "generated_imgs", sampled_run / "real_imgs"
    expected = torch_fidelity.calculate_metrics(
        input1=str(generated),
        input2=str(real),
        fid=True,
        isc=True,
        isc_splits=1,
        save_cpu_ram=True,
        feature_extractor_weights_path=str(weights),
        cuda=False,
        verbose=False,
        cache=False,
    )
    mirror.files["weights-inception-2015-12-05-6726825d.pth"] = weights.read_bytes()
    actual = json.loads(run_python("-m", "eval.fid", generated, real, "--json").stdout)
    assert actual["value"] == pytest.approx(expected["frechet_inception_distance"], rel=1e-3)
    assert "FID" not in actual["metric"] and actual["protocol"]["pictures"]["repeats"] == 2
    score = inception_score.compute_score(Samples.open(sampled_run), splits=1)
    assert score.value == pytest.approx(expected["inception_score_mean"], rel=1e-4) and score.metric != "IS"
    assert torch.backends.cudnn.allow_tf32  # PyTorch's default


def test_missing_weights_are_named(sampled_run):
    with pytest.raises(DownloadError, match="weights-inception"):
        fid.compute_score(Samples.open(sampled_run))


def test_tf32_is_disabled_only_while_a_metric_runs(sampled_run, color_features, monkeypatch):
    def fail(*_):
        raise RuntimeError(f"allow_tf32={torch.backends.cudnn.allow_tf32}")

    monkeypatch.setattr(MeanColor, "forward", fail)
    with pytest.raises(RuntimeError, match="allow_tf32=False"):
        fid.compute_score(Samples.open(sampled_run))
    assert torch.backends.cudnn.allow_tf32


def test_inception_score_has_its_closed_form():
    logits = 50.0 * np.eye(4)
    assert inception_score.compute_split_scores([logits[:1], logits[1:]], np.array([0, 1, 1, 2]))[
        :4
    ] == pytest.approx([4, 3, 2, 3])
    assert inception_score.compute_split_scores([logits[[0, 0]]], np.arange(2))[0] == pytest.approx(1)


def test_inception_score_does_not_depend_on_file_order(color_features, tmp_path):
    by_class = write_solid_images(tmp_path / "by_class", [RED] * 100 + [BLUE] * 100)
    alternating = write_solid_images(tmp_path / "alternating", [BLUE, RED] * 100)
    first, second = (inception_score.compute_score(Samples.open(d)) for d in (by_class, alternating))
    assert first.value == second.value == pytest.approx(2, abs=0.1)  # two classes, predicted with certainty
    with pytest.raises(InputError, match="--splits=101 needs at least 202 images"):
        inception_score.compute_score(Samples.open(by_class), splits=101)


def test_distances_do_not_depend_on_file_order(color_features, tmp_path, monkeypatch):
    monkeypatch.setattr("eval.scoring.distances.KERNEL_SAMPLE_SIZE", 20)
    rng = np.random.default_rng(0)
    colors, scores = rng.integers(256, size=(2, 30, 3)), []
    for index in range(2):
        sets = (write_solid_images(tmp_path / f"{index}-{i}", rng.permutation(colors[i])) for i in range(2))
        scores.append(fid.compute_score(Samples.open(*sets), "dinov2"))
    assert scores[0] == scores[1] and {"halved", "kernel_distance"} <= scores[0].extra.keys()


def test_the_halved_distance_uses_the_first_halfs_layouts(sampled_run, color_features, tmp_path):
    copies = derive_run(sampled_run, tmp_path / "run", lambda images, i: images[i].convert("RGBA"))
    score = fid.compute_score(Samples.open(copies), "dinov2")
    assert score.extra["halved"] == pytest.approx(score.extra["real"]) and score.extra["real"] > 1


def test_fid_follows_links_reads_every_format_and_reports_skipped_files(color_features, tmp_path):
    colors = np.random.default_rng(0).integers(256, size=(4, 2, 3))
    real = write_solid_images(tmp_path / "real", colors[0])
    generated = write_solid_images(tmp_path / "generated", colors[1], ".jfif")
    write_solid_images(generated, colors[2], ".AVIF")
    (generated / "linked").symlink_to(write_solid_images(tmp_path / "elsewhere", colors[3]))
    (generated / "broken.png").symlink_to(tmp_path / "missing.png")
    (real / "notes.txt").touch()

    samples = Samples.open(generated, real)
    score = fid.compute_score(samples)
    protocol = score.to_dict(samples)["protocol"]
    assert (protocol["generated"], protocol["real"], protocol["skipped_files"]) == (6, 2, 2)
    assert "skipped 2 ×" in str(score) and "broken.png" in str(score)


def test_a_distance_between_two_images_states_its_sample_size(color_features, tmp_path):
    generated = write_solid_images(tmp_path / "generated", [(0, 0, 0), (2, 0, 0)])
    real = write_solid_images(tmp_path / "real", [(111, 0, 0), (113, 0, 0)])
    score = fid.compute_score(Samples.open(generated, real))
    assert score.value == pytest.approx(111**2)
    assert ": ≈12000; 2 generated, 2 real (too few for a reliable value); biased upward" in str(score)


def test_replaced_real_images_miss_the_cache(color_features, tmp_path):
    generated = write_solid_images(tmp_path / "generated", [RED, BLUE], ".bmp")
    real = shutil.copytree(generated, tmp_path / "real")
    assert fid.compute_score(Samples.open(generated, real)).value == pytest.approx(0, abs=1e-3)
    status = (real / "000.bmp").stat()
    write_solid_images(real, [BLUE], ".bmp")  # the same name, size and mtime
    os.utime(real / "000.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fid.compute_score(Samples.open(generated, real)).value > 1000


def test_scene_fid_scores_crops_and_caches_the_real_ones_by_content(
    sampled_run, run_copy, color_features, cache, monkeypatch
):
    sizes, forward = [], MeanColor.forward

    def record_sizes(self, images):
        sizes.extend(image.size for image in images)
        return forward(self, images)

    monkeypatch.setattr(MeanColor, "forward", record_sizes)
    expected = scene_fid.compute_score(Samples.open(sampled_run)).value
    assert len(sizes) == 36 + 18 and (10, 20) in sizes  # the tree, at 32 px
    assert scene_fid.compute_score(Samples.open(run_copy)).value == expected and len(sizes) == 54 + 36

    (run_copy / "real_imgs/valid0.png").write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"valid0\.png is corrupt"):
        scene_fid.compute_score(Samples.open(run_copy))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_diversity_is_lpips_between_repeats(sampled_run, tmp_path, monkeypatch):
    import lpips

    alexnet, weights = torchvision.models.alexnet(), tmp_path / "alexnet.pth"
    torch.save({k: v for k, v in alexnet.state_dict().items() if "features" in k}, weights)
    score = diversity.compute_score(Samples.open(sampled_run), weights=weights)
    identical = diversity.compute_score(Samples.open(sampled_run), sampled_run / "generated_imgs", weights)

    monkeypatch.setattr(torchvision.models, "alexnet", lambda **_: alexnet)
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))  # for the package's own file
    reference = lpips.LPIPS(net="alex", verbose=False)
    pairs = [[Image.open(sampled_run / f"generated_imgs/valid{i}_{k}.png") for k in (0, 1)] for i in range(6)]
    expected = [reference(*(lpips.im2tensor(np.array(image)) for image in pair)).item() for pair in pairs]
    assert (score.value, score.extra["deviation"]) == pytest.approx(
        (np.mean(expected), np.std(expected, ddof=1)), rel=1e-3
    )
    assert identical.value == 0 and score.metric != "DS"


def test_cas_is_high_only_when_generated_crops_resemble_real_ones(sampled_run, tmp_path, monkeypatch):
    assert sum(isinstance(m, torch.nn.Conv2d) for m in classifier.build_resnet101(3).modules()) == 100 + 4
    pooling = [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()]
    monkeypatch.setattr(
        classifier, "build_resnet101", lambda count: torch.nn.Sequential(*pooling, torch.nn.Linear(3, count))
    )
    copies = Samples.open(derive_run(sampled_run, tmp_path / "a", lambda images, i: images[i]))
    rotated = Samples.open(derive_run(sampled_run, tmp_path / "b", lambda images, i: images[i].rotate(180)))
    random_state = torch.get_rng_state()
    score = cas.compute_score(copies, epochs=160)
    assert score.value > 90 > cas.compute_score(rotated, epochs=30).value
    assert score.metric == "CAS" and score.method["real_crops"] == 18  # no object is omitted
    assert torch.equal(torch.get_rng_state(), random_state)


def test_cas_refuses_a_cpu_by_default_and_layouts_without_objects(run_copy):
    with pytest.raises(InputError, match="160 epochs, which needs a GPU"):
        cas.compute_score(Samples.open(run_copy), device="cpu")
    (run_copy / "protocol.json").unlink()
    for path in run_copy.glob("gt_annotations/*"):
        update_json(path, is_valid_obj=[0] * 10)
    with pytest.raises(InputError, match="contain no objects"):
        cas.compute_score(Samples.open(run_copy), epochs=1)


@pytest.fixture(scope="module")
def degraded_runs(shared, hub, tmp_path_factory):
    """Real COCO layouts whose generated images are their real images blurred, or other layouts'."""
    directory = tmp_path_factory.mktemp("degraded")
    create_tiny_pipeline(COCO_STUFF).save_pretrained(model := directory / "model")
    source = generate_run(directory / "run", model, shared / "coco-sample", "--repeats", 1, "--limit", 25)
    for path in (source / "real_imgs").iterdir():  # at 256 px, as for a model of that size
        original = Image.open(shared / f"coco-sample/val2017/{path.stem}.jpg")
        original.convert("RGB").resize((256, 256)).save(path, icc_profile=None)
    blur = ImageFilter.GaussianBlur(8)
    blurred = derive_run(source, directory / "blurred", lambda images, i: images[i].filter(blur))
    mismatched = derive_run(source, directory / "mismatched", lambda images, i: images[i - 1])
    return Samples.open(blurred), Samples.open(mismatched)


def test_region_accuracy_ranks_real_images_first(degraded_runs):
    for score in map(region_accuracy.compute_score, degraded_runs):
        assert score.metric == "Region accuracy" and score.value < 0.75 * score.extra["real"]
        assert score.interval[0] < score.value < score.interval[1]


def test_box_ap_ranks_real_images_first(degraded_runs, tmp_path, monkeypatch):
    monkeypatch.setattr("layoutdiff.perception.detector.SIDE", 320)  # for speed
    score = box_ap.compute_score(degraded_runs[1], plot=tmp_path / "ap.png")
    assert score.value < 10 and score.extra["real"] > 40
    for subsets in (score.extra["by_size"], score.extra["by_class"]):
        assert sum(subset["boxes"] for subset in subsets.values()) == score.method["things"]
    assert Image.open(tmp_path / "ap.png").width > 1000


def test_dinov2_distances_rank_real_images_first(degraded_runs):
    blurred, mismatched = (fid.compute_score(samples, "dinov2") for samples in degraded_runs)
    assert blurred.extra["kernel_distance"] > abs(blurred.extra["real_kernel_distance"])
    assert blurred.extra["halved"] > blurred.extra["real"]
    assert mismatched.value < 1 < blurred.value


def test_the_resnet_distance_ranks_real_images_first(degraded_runs):
    blurred, mismatched = (fid.compute_score(samples, "resnet") for samples in degraded_runs)
    assert blurred.metric == "FD-ResNet" and blurred.extra.keys() == {"halved", "real"}
    assert mismatched.value < 0.01 * blurred.value
