import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from layoutdiff.layout.vocabulary import Vocabulary
from train.losses.critic import Critic, View, label_patches
from train.losses.crops import resize_crops, sample_crops
from train.losses.features import FEATURE_WIDTH

VOCABULARY = Vocabulary(["sky-other", "cup", "zebra"])
SKY, CUP, ZEBRA = 1, 2, 3


@pytest.mark.parametrize("side", [14, 112])
def test_a_crop_equals_antialiased_bicubic_resizing(side):
    pixels = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    expected = F.interpolate(pixels[..., 16:48, 8:56], side, mode="bicubic", antialias=True)
    actual = resize_crops(pixels, torch.tensor([[8, 16, 56, 48]]) / 64, side)
    interior = (
        ...,
        *[slice(side // 7 + 1, -side // 7 - 1)] * 2,
    )  # a crop's border reads the pixels beyond it
    torch.testing.assert_close(actual[interior], expected[interior], atol=1e-4, rtol=0)


@given(st.integers(0, 10**6))
def test_a_crop_contains_its_box_and_stays_in_the_image(seed):
    torch.manual_seed(seed)
    boxes = torch.rand(3, 4, 2, 2).sort(dim=2).values.flatten(2)
    crops = sample_crops(torch.arange(12).view(3, 4), boxes, torch.ones(3, 4), 20)
    assert sorted(crops.classes.tolist()) == list(range(12)) and (crops.rows == crops.classes // 4).all()
    assert crops.boxes.min() >= 0 and crops.boxes.max() <= 1 + 1e-6
    margins = (boxes.flatten(0, 1)[crops.classes] - crops.boxes) * torch.tensor([1, 1, -1, -1])
    assert margins.min() > -1e-6


def test_crops_prefer_animals_and_skip_stuff_and_padding():
    torch.manual_seed(0)
    classes = torch.tensor([[SKY, CUP, ZEBRA, VOCABULARY.padding]])
    boxes, priorities = torch.tensor([0.1, 0.1, 0.4, 0.4]).expand(1, 4, 4), Critic(VOCABULARY).crop_priorities
    crops = [sample_crops(classes, boxes, priorities[classes], 3) for _ in range(300)]
    assert all(set(c.classes[c.is_valid].tolist()) == {CUP, ZEBRA} for c in crops)
    assert sum(c.classes[0] == ZEBRA for c in crops) / 300 == pytest.approx(5 / 6, abs=0.06)


def test_a_patch_has_the_class_of_the_smallest_box_around_it():
    boxes = torch.tensor([[[0, 0, 0.25, 0.5], [0, 0, 1, 0.5]]])
    labels = label_patches(torch.tensor([[ZEBRA, SKY]]), boxes)[0, 1:].view(16, 16)
    assert (labels[:8, :4] == ZEBRA).all() and (labels[:8, 4:] == SKY).all() and not labels[8:].any()


def create_views(feature):
    tokens = feature.expand(2, 65, -1)
    return [View([tokens] * 2, torch.full((2, 1), ZEBRA), torch.ones(2))] * 2


def test_the_critic_and_the_network_each_learn_from_their_own_loss():
    torch.manual_seed(0)
    critic, real = Critic(VOCABULARY), torch.randn(FEATURE_WIDTH)
    generated = torch.randn(FEATURE_WIDTH, requires_grad=True)
    optimizer = torch.optim.Adam(critic.parameters(), 1e-3)
    for _ in range(10):
        critic.compute_own_loss(create_views(generated), create_views(real)).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert generated.grad is None

    losses, real_losses = (critic.compute_network_losses(create_views(x)) for x in (generated, real))
    assert all(loss > 2 * real_loss for loss, real_loss in zip(losses, real_losses, strict=True))
    sum(losses).backward()
    assert F.cosine_similarity(-generated.grad, real - generated, dim=0) > 0.3
    assert all(parameter.grad is None for parameter in critic.parameters())
