"""Fit the linear probe that finds stuff in photos, on COCO-Stuff's label maps."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor
from tqdm import tqdm

from layoutdiff import InputError
from layoutdiff.config import validate_integer
from layoutdiff.data.published.coco_holdout import HOLDOUT_MODULUS
from layoutdiff.errors import exit_on_error
from layoutdiff.io.files import write_bytes
from layoutdiff.io.images import load_image
from layoutdiff.io.parsing import translate_parse_errors
from layoutdiff.layout import LayoutObject
from layoutdiff.layout.geometry import compute_overlap
from layoutdiff.perception import stuff

CLASS_COUNT, IGNORED = len(stuff.STUFF_LABELS) + 1, -100
EPOCHS, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 4, 4096, 3e-3, 0.3
MIN_TRUE_BOX_AREA, MIN_IOU = 0.02, 0.5


def convert_to_targets(label_maps: np.ndarray) -> Tensor:
    """COCO's ids, with 0 for unlabelled, → the probe's classes."""
    ids = torch.from_numpy(label_maps).long()
    return (ids - stuff.FIRST_STUFF_ID + 1).clamp(min=0).masked_fill(ids == 0, IGNORED)


def select_indices(ids: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` random training images, and a sixth as many held-out ones."""
    order = np.random.default_rng(0).permutation(len(ids))
    is_held_out = ids[order] % HOLDOUT_MODULUS == 0
    return order[~is_held_out][:count], order[is_held_out][: max(count // 6, 1)]


def encode_images(encode_patches: stuff.PatchEncoder, paths: Sequence[Path]) -> Tensor:
    images = (load_image(path, stuff.SIDE) for path in tqdm(paths, "DINOv2", mininterval=5))
    return torch.cat([encode_patches([image]).half() for image in images])


def fit_probe(patches: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Logistic regression of `targets` [N, MAP_SIDE, MAP_SIDE] on `patches` [N, patches, width]."""
    scale = stuff.MAP_SIDE // stuff.PATCHES_PER_SIDE
    cells = targets.unfold(1, scale, scale).unfold(2, scale, scale).reshape(-1, scale**2)  # a row per patch
    features, generator = patches.flatten(0, 1), torch.Generator().manual_seed(0)
    weight = torch.zeros(CLASS_COUNT, features.shape[1], requires_grad=True)
    bias = torch.zeros(CLASS_COUNT, requires_grad=True)
    batches = [
        batch
        for _ in range(EPOCHS)
        for batch in torch.randperm(len(features), generator=generator).split(BATCH_SIZE)
    ]
    optimizer = torch.optim.AdamW([weight, bias], LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        log_probabilities = F.linear(features[batch].float(), weight, bias).log_softmax(dim=1)
        sum(F.nll_loss(log_probabilities, column) for column in cells[batch].T).backward()  # type: ignore[union-attr]
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return {"weight": weight.detach().half(), "bias": bias.detach().half()}


def score_probe(probe: dict[str, Tensor], patches: Tensor, targets: Tensor) -> dict[str, float]:
    """The true boxes are the extents of the label maps' classes."""
    correct_cell_count = match_count = proposal_count = true_box_count = 0
    for image_patches, target in zip(patches, targets, strict=True):
        probabilities = stuff.compute_probabilities(image_patches, probe)
        correct_cell_count += int(((probabilities.argmax(dim=0) == target) & (target > 0)).sum())
        extents = (
            stuff.enclose_mask(stuff.STUFF_LABELS[index - 1], target == index)
            for index in target[target > 0].unique().tolist()
        )
        expected = [item for item in extents if item.area >= MIN_TRUE_BOX_AREA]
        proposed = stuff.extract_objects(probabilities)
        match_count += sum(is_match(a, b) for a in proposed for b in expected)
        proposal_count, true_box_count = proposal_count + len(proposed), true_box_count + len(expected)
    return {
        "accuracy on stuff cells": correct_cell_count / max(int((targets > 0).sum()), 1),
        "box precision": match_count / max(proposal_count, 1),
        "box recall": match_count / max(true_box_count, 1),
    }


def is_match(a: LayoutObject, b: LayoutObject) -> bool:
    overlap = compute_overlap(a.box, b.box)
    return a.label == b.label and overlap >= MIN_IOU * (a.area + b.area - overlap)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.stuff_probe", description=__doc__)
    parser.add_argument("images", type=Path, help="COCO's train2017 directory")
    parser.add_argument("label_maps", type=Path, help="an .npz file: image `ids` [N] and `maps` [N, 32, 32]")
    parser.add_argument("out", type=Path, help="the .safetensors file to write")
    parser.add_argument("--count", type=int, default=3000, help="of training images")
    args = parser.parse_args(argv)
    if args.out.exists():
        raise InputError(f"{args.out} exists; choose another file")
    with translate_parse_errors(args.label_maps.name), np.load(args.label_maps) as arrays:
        ids, maps = arrays.get("ids", np.zeros(0)), arrays.get("maps", np.zeros(0))
    if maps.shape != (expected_shape := (len(ids), stuff.MAP_SIDE, stuff.MAP_SIDE)):
        raise InputError(f"{args.label_maps} must have `ids`, and `maps` of shape {expected_shape}")
    splits = select_indices(ids, validate_integer("--count", args.count, 1, 10**5))
    if not all(map(len, splits)):
        raise InputError(f"`ids` must have both multiples of {HOLDOUT_MODULUS} and other ids")

    encode_patches = stuff.PatchEncoder()
    training, held_out = (
        (
            encode_images(encode_patches, [args.images / f"{image_id:012}.jpg" for image_id in ids[indices]]),
            convert_to_targets(maps[indices]),
        )
        for indices in splits
    )
    probe = fit_probe(*training)
    write_bytes(args.out, save(probe))
    for name, value in score_probe(probe, *held_out).items():
        print(f"{name}, on {len(splits[1])} held-out images: {value:.3f}")


if __name__ == "__main__":
    with exit_on_error():
        main()
