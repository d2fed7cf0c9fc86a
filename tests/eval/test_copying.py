import numpy as np
import pytest
from PIL import Image, ImageOps

from eval import copying
from eval.results.samples import Samples
from tests.helpers import get_pixels, write_shapes


def test_the_nearest_neighbor_is_the_best_of_all_pairs():
    queries, references = np.random.default_rng(0).normal(size=(2, 600, 8))
    indices, cosines = copying.find_nearest_neighbors(queries, references)
    assert (indices == (queries @ references.T).argmax(axis=1)).all()
    np.testing.assert_allclose(cosines, (queries @ references.T).max(axis=1))


def test_a_mirrored_copy_is_detected(hub, tmp_path):
    data, unseen = write_shapes(tmp_path / "data", 3), write_shapes(tmp_path / "unseen", 2)
    for path in list(unseen.rglob("*.png")):
        path.rename(path.with_stem(f"unseen-{path.stem}"))
    (generated := tmp_path / "generated").mkdir()
    ImageOps.mirror(Image.open(data / "train/train1.png")).save(generated / "copy.png")
    Image.new("RGB", (64, 48), "red").save(generated / "a new image.png")

    score = copying.compute_score(Samples.open(generated, unseen), str(data), tmp_path / "pairs.png")
    assert score.extra["highest"] == pytest.approx(1, abs=1e-4) and score.extra["real_highest"] < 0.999
    assert score.extra["percent_above_real_95th"] == 50
    pairs = get_pixels(Image.open(tmp_path / "pairs.png"))
    assert (pairs[:192, :192] == pairs[-192:, :192]).all()


def test_a_real_image_in_the_train_split_is_not_its_own_neighbor(hub, tmp_path):
    data = write_shapes(tmp_path / "data", 3)
    (real := tmp_path / "real").mkdir()
    Image.open(data / "train/train1.png").save(real / "train1.png")
    score = copying.compute_score(Samples.open(data, real), str(data))
    assert score.extra["real_highest"] < 0.999 and "omit 1 of them" in " ".join(score.notes)
