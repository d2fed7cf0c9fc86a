import json

import pytest

from layoutdiff import InputError
from tests.helpers import write_shapes
from tests.train.helpers import TINY, make_config, train
from train import startup
from train.config.presets import NETWORKS
from train.data.examples import Examples
from train.initialization import BaseModel


def write_dense_set(directory, object_count, dense_split="train"):
    """In `dense_split`, image 0 has `object_count` objects."""
    write_shapes(write_shapes(directory, 2), 2, "valid")
    path = directory / dense_split / "_annotations.coco.json"
    document = json.loads(path.read_text())
    for index in range(object_count - 3):
        box = [index % 16 * 4, index // 16 * 4, 3, 3]
        document["annotations"].append({"image_id": 0, "category_id": 3, "bbox": box})
    path.write_text(json.dumps(document))
    return directory


def prepare(data, tmp_path, *overrides, preset="debug"):
    return startup.prepare_run(make_config(data, tmp_path / "new", *overrides, preset=preset))


@pytest.mark.parametrize(
    ("object_count", "split", "overrides", "expected"),
    [
        (3, "train", [], 8),
        (30, "train", [], 30),
        (12, "valid", [], 12),
        (30, "train", ["architecture.max_objects=5"], 5),
    ],
)
def test_max_objects_fits_the_data(object_count, split, overrides, expected, tmp_path, tiny_model):
    data = write_dense_set(tmp_path / "data", object_count, split)
    model = prepare(data, tmp_path, f"init={tiny_model}", *overrides, preset="finetune").model
    assert model.config.architecture.max_objects == expected


@pytest.mark.parametrize("object_count", [30, 160])
def test_no_object_in_a_view_is_left_unlabeled(object_count, tmp_path):
    run, splits, model, _ = prepare(
        write_dense_set(tmp_path / "data", object_count), tmp_path, *TINY, "views=6"
    )
    examples, full_layout = Examples(splits.training, model.config, run.config), splits.training.get_layout(0)
    views = [examples.choose_view(item) for item in range(6)]
    assert all(layout.to_list() == view.transform_layout(full_layout).to_list() for view, layout in views)
    assert max(len(layout) for _, layout in views) in ([30] if object_count == 30 else range(50, 101))


@pytest.mark.parametrize(
    ("preset", "init", "overrides", "expected"),
    [
        ("finetune", "coco-256", [], ("adamw", 1e-5)),
        ("finetune", "vg-256", [], ("adamw", 2e-5)),
        ("small", "coco-128-small", [], ("adamw", 2e-5)),
        ("finetune", "coco-256-latent", [], ("adamw", 1e-4)),
        ("coco-256-latent", "coco-256", [], ("adamw", 1e-5)),
        ("vg-256", "coco-256", [], ("adamw", 2e-5)),
        ("finetune", "coco-256", ["optimizer=adamw"], ("adamw", 1e-5)),
        ("finetune", "coco-256", ["learning_rate=3e-5"], ("adamw", 3e-5)),
        ("finetune", "tiny-pixels", [], ("muon", 5e-4)),
    ],
)
def test_the_optimizer_suits_the_init_model(preset, init, overrides, expected, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(startup, "load_base_model", lambda config: BaseModel(NETWORKS[init], {}))
    monkeypatch.setattr(startup, "create_model", lambda *args: None)
    config = prepare(shapes, tmp_path, "init=some/model.pt", *overrides, preset=preset).run.config
    assert (config.optimizer, config.learning_rate) == expected


def test_a_fine_tune_does_not_exceed_the_rate_of_an_adamw_run(shapes, tmp_path):
    train(shapes, tmp_path / "init", "steps=1", "optimizer=adamw", "learning_rate=3e-6")
    config = prepare(shapes, tmp_path, f"init={tmp_path}/init", preset="finetune").run.config
    assert (config.optimizer, config.learning_rate) == ("adamw", 3e-6)


def test_an_explicit_warm_up_must_fit_the_run(shapes, tmp_path):
    with pytest.raises(InputError, match=r"warmup_steps must be at most steps \(10\), not 11"):
        prepare(shapes, tmp_path, "warmup_steps=11")


def test_a_network_that_the_presets_init_would_replace_is_refused(shapes, tmp_path):
    with pytest.raises(InputError, match="network=debug conflicts with the preset's init=starter"):
        prepare(shapes, tmp_path, "network=debug", preset="finetune")


def test_class_names_that_match_nothing_are_reported(shapes, tmp_path):
    description = startup.describe_run(prepare(shapes, tmp_path, *TINY, "offer=sky,tre"))
    assert "offer: no training image has 'tre'" in description
