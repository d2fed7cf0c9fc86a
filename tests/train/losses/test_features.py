from types import SimpleNamespace

import torch
import torch.nn.functional as F

from layoutdiff.perception.imagenet import normalize_imagenet
from layoutdiff.perception.pretrained import DINOV2, load_pretrained
from tests.helpers import compute_relative_error
from tests.train.helpers import read_curve, read_weights, train
from train.losses.features import FeatureExtractor, compute_patch_distances
from train.losses.perceptual import compute_perceptual_loss


def test_the_perceptual_gradient_moves_latents_towards_their_target(hub):
    torch.manual_seed(0)
    extractor, (target, z) = FeatureExtractor(torch.device("cpu"), torch.float32), torch.randn(2, 1, 4, 8, 8)
    target_features = extractor.extract_from_latents(target)
    optimizer, distances = torch.optim.Adam([z.requires_grad_()], 0.05), []
    for _ in range(6):
        distances.append(compute_patch_distances(extractor.extract_from_latents(z), target_features).mean())
        optimizer.zero_grad(), distances[-1].backward(), optimizer.step()
    assert distances[-1] < 0.85 * distances[0] and not target_features.requires_grad


def test_alignment_is_learned_resumes_and_stays_out_of_the_model(shapes, tmp_path, hub):
    overrides = ["alignment=10", "decay_fraction=0", "batch_size=2"]
    train(shapes, tmp_path / "aligned", *overrides, "steps=8")
    for steps in (5, 8):
        train(shapes, tmp_path / "resumed", *overrides, f"steps={steps}")
    train(shapes, tmp_path / "plain", *overrides, "steps=8", "alignment=0")
    aligned, resumed, plain = (read_weights(tmp_path / name) for name in ("aligned", "resumed", "plain"))
    assert torch.equal(aligned, resumed) and compute_relative_error(aligned, plain) > 1e-3

    first, *_, last = read_curve(tmp_path / "aligned")
    assert first > 10 and last < first - 1  # a random projection is orthogonal to its target
    assert read_curve(tmp_path / "aligned", "loss/validation")[-1] < 1.1


def test_the_features_equal_those_of_transformers_own_forward_pass(hub):
    torch.manual_seed(0)
    x = F.interpolate(torch.rand(1, 3, 9, 9), 256, mode="bilinear")
    resized = F.interpolate(x, 224, mode="bicubic", antialias=True)
    dino = load_pretrained("Dinov2Model", DINOV2, torch.device("cpu"))[0].requires_grad_(False)
    patches = dino(normalize_imagenet(resized)).last_hidden_state[:, 1:]
    expected = (patches - 0.6 * patches.mean(1, keepdim=True)) / patches.std(1, keepdim=True)
    actual = FeatureExtractor(torch.device("cpu"), torch.float32).extract_from_pixels(2 * x - 1)
    assert compute_relative_error(actual, expected) < 1e-4


def test_the_perceptual_loss_takes_half_of_the_batch_at_useful_times():
    extractor = SimpleNamespace(extract_from_latents=lambda z: z.flatten(2).mT)
    clean, estimate = torch.randn(2, 6, 4, 16, 16)
    t = torch.tensor([0.1, 0.95, 0.5, 0.3, 0.87, 0.6])
    loss = compute_perceptual_loss(extractor, estimate, clean, t, None)
    distances = 1 - F.cosine_similarity(estimate, clean).mean((1, 2))
    torch.testing.assert_close(loss, (distances[2] + distances[4] / 2 + distances[5]) / 3)
