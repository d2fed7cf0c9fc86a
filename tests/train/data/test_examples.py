import json
from collections import Counter

import numpy as np
import pytest
from torch.utils.data import default_collate

from layoutdiff.data import load_dataset
from tests.helpers import create_tiny_config, write_shapes
from tests.train.helpers import make_config
from train.data.examples import Examples


def create_examples(data, *overrides, **architecture):
    return Examples(
        load_dataset(data, "train"),
        create_tiny_config(side=64, **architecture),
        make_config("d", "o", *overrides),
    )


def load_examples(examples, count):
    return [examples.load_example(n, examples.get_item(n)) for n in range(count)]


def test_zooms_are_extra_views_that_enlarge_their_class(shapes):
    assert len(create_examples(shapes, "views=2", "zoom=zebra", "zoom_views=3")) == 12 * 2
    examples = create_examples(shapes, "views=2", "zoom=Tree", "zoom_views=3")
    assert examples.view_indices.tolist() == [-3, -2, -1, 0, 1] * 12

    def compute_green_fraction(item):
        image = examples.load_view(item, examples.choose_view(item)[0])
        return (np.array(image) == [0, 128, 0]).all(axis=-1).mean()

    fractions = np.array([compute_green_fraction(item) for item in range(60)]).reshape(12, 5)
    assert fractions[:, :3].mean() > 1.3 * fractions[:, 3:].mean()


@pytest.mark.parametrize(
    ("overrides", "rare_count", "uncommon_count", "common_count"),
    [
        ([], 1, 1, 1),
        (["balance=0.8"], 4, 2, 1),
        (["balance=0.8", "views=2"], 8, 4, 2),
        (["balance=0.05"], 1, 1, 1),
    ],
)
def test_balance_repeats_images_by_their_rarest_class(
    overrides, rare_count, uncommon_count, common_count, tmp_path
):
    """Of 20 images, 1 has a zebra and 4 have grass: √(0.8 / 0.05) = 4, and √(0.8 / 0.2) = 2."""
    path = write_shapes(tmp_path, 20) / "train/_annotations.coco.json"
    document = json.loads(path.read_text())
    document["categories"] += [{"id": 4, "name": "zebra"}, {"id": 5, "name": "grass"}]
    for image_id, category_id in [(0, 4), (0, 5), (1, 5), (2, 5), (3, 5)]:
        document["annotations"].append(
            {"image_id": image_id, "category_id": category_id, "bbox": [0, 0, 9, 9]}
        )
    path.write_text(json.dumps(document))

    examples = create_examples(tmp_path, *overrides)
    counts = Counter(examples.image_indices[examples.get_item(n)] for n in range(len(examples)))
    assert [counts[index] for index in range(20)] == [rare_count, *[uncommon_count] * 3, *[common_count] * 16]


@pytest.mark.parametrize("is_gentle", [False, True])
def test_only_gentle_crops_give_the_network_their_magnification(shapes, is_gentle):
    for example in load_examples(
        create_examples(shapes, f"gentle_crops={is_gentle}", "condition_dropout=0"), 20
    ):
        x0, y0, width, height = example.boxes[0].tolist()
        assert (x0, y0) == (0, 0) and (max(width, height) > 1) == is_gentle
        for left, _, right, _ in example.boxes[example.classes == 4].tolist():
            if is_gentle and 0 < left < right < 1:  # a whole tree is 20 of its image's 64 pixels wide
                assert right - left == pytest.approx(width * 20 / 64, abs=1e-5)


def test_a_model_with_an_aspect_ratio_input_gets_that_of_the_view(shapes):
    examples = create_examples(shapes, "condition_dropout=0", aspect_ratio=True)
    for example in load_examples(examples, 20):
        _, _, ratio, inverse = example.boxes[0].tolist()
        assert ratio * inverse == pytest.approx(1)
        for x0, y0, x1, y1 in example.boxes[example.classes == 4].tolist():
            if min(x0, y0) > 0 and max(x1, y1) < 1:  # a whole tree is 20×30 pixels
                assert ratio * (x1 - x0) / (y1 - y0) == pytest.approx(20 / 30, rel=1e-4)


def test_a_quarter_of_the_examples_inpaint_a_rectangle(shapes):
    masks = [e.known_mask[0] for e in load_examples(create_examples(shapes, inpainting=True), 400)]
    holes = [mask == 0 for mask in masks if mask.any()]
    assert len(holes) == pytest.approx(100, abs=20)
    assert all(hole.sum() == hole.any(0).sum() * hole.any(1).sum() > 0 for hole in holes)


def test_augmentation_omits_only_stuff_and_moves_only_inner_edges(tmp_path):
    path = write_shapes(tmp_path, 1) / "train/_annotations.coco.json"
    path.write_text(path.read_text().replace('"tree"', '"zebra"'))
    examples = create_examples(tmp_path, "views=1", "condition_dropout=0", "augment_layouts=true")
    batch = default_collate(load_examples(examples, 300))
    sky, zebra = batch.boxes[batch.classes == 1], batch.boxes[batch.classes == 6]
    assert len(sky) / 300 == pytest.approx(0.92 * 0.85, abs=0.06) and len(zebra) == 300
    assert zebra[:, 2].std() == pytest.approx(0.02 * 20 / 64, rel=0.15) and not sky[:, :2].any()
