"""Check for memorisation: the generated images' similarity to the training set, beside unseen images'.

Similarity is the cosine of DINOv2's features. Mirrored training images count too, since training uses them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps

from eval.results.samples import Region, Samples
from eval.results.score import Score
from eval.scoring.command import make_weights_option, run_metric_command
from eval.scoring.metric import define_metric
from layoutdiff import InputError, save_png
from layoutdiff.layout.drawing import make_image_grid

if TYPE_CHECKING:
    from eval.networks.features import Extractor

PAIR_COUNT, PAIR_SIDE = 8, 192
MIN_DUPLICATE_COSINE = 0.9  # of two images with the same name


class MirroredRegion(Region):
    def load(self) -> Image.Image:
        return ImageOps.mirror(super().load())


def extract_unit_features(extractor: "Extractor", regions: Sequence[Region]) -> np.ndarray:
    return np.concatenate(
        [(f / np.linalg.norm(f, axis=1, keepdims=True)).astype("f4") for f in extractor(regions)]
    )


def find_nearest_neighbors(queries: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the index of the nearest reference, and its cosine."""
    blocks = np.split(queries, range(256, len(queries), 256))
    indices = np.concatenate([(block @ references.T).argmax(axis=1) for block in blocks])
    return indices, (queries * references[indices]).sum(axis=1)


@define_metric
def compute_score(
    samples: Samples,
    data: str,
    pairs: Path | None = None,
    weights: Path | None = None,
    device: str | None = None,
) -> Score:
    if pairs and pairs.exists():
        raise InputError(f"--pairs={pairs} exists; choose another file")
    generated, real = [*map(Region, samples.generated)], [*map(Region, samples.real)]
    import torch

    from eval.networks.features import Dinov2
    from layoutdiff.data import load_dataset
    from layoutdiff.runtime import hardware

    dataset = load_dataset(data, "train").filter_existing_images().require_nonempty()
    training = [kind(dataset.get_path(i)) for i in range(len(dataset)) for kind in (Region, MirroredRegion)]
    dinov2 = Dinov2(weights, device)
    # The whole training set goes through the network, and a similarity needs only two digits.
    uses_bfloat16 = hardware.choose_dtype(dinov2.device) == torch.bfloat16
    with torch.autocast(dinov2.device.type, torch.bfloat16, enabled=uses_bfloat16):
        references = extract_unit_features(dinov2, training)
        indices, cosines = find_nearest_neighbors(extract_unit_features(dinov2, generated), references)
        real_features = extract_unit_features(dinov2, real)

    # A held-out protocol's test images are in COCO's train split, where each would be its own neighbor.
    is_test_image = np.isin(
        [dataset.get_path(i).stem for i in range(len(dataset))], [p.stem for p in samples.real]
    )
    _, same_name_cosines = find_nearest_neighbors(references[::2][is_test_image], real_features)
    is_test_image[np.flatnonzero(is_test_image)] = same_name_cosines > MIN_DUPLICATE_COSINE
    if is_test_image.all():
        raise InputError(f"every training image of --data={data} is also one of the real test images")
    _, real_cosines = find_nearest_neighbors(real_features, references[~is_test_image.repeat(2)])
    notes = dataset.report.format_lines()
    if is_test_image.any():
        notes.append(
            f"the real images' cosines omit {is_test_image.sum():,} of them that are in the train split"
        )

    if pairs:
        closest = np.argsort(-cosines)[:PAIR_COUNT]
        rows = [generated[i].load() for i in closest], [training[indices[i]].load() for i in closest]
        save_png(make_image_grid(rows, PAIR_SIDE), pairs)
    extra = {
        "real": np.median(real_cosines),
        "highest": cosines.max(),
        "real_highest": real_cosines.max(),
        "percent_above_real_95th": 100 * (cosines > np.percentile(real_cosines, 95)).mean(),
    }
    return Score(
        dinov2.weights.get_metric_name("Median cosine to the nearest training image", "cosine"),
        float(np.median(cosines)),
        dinov2.method | {"generated": len(generated), "real": len(real), "training": len(dataset)},
        {key: float(value) for key, value in extra.items()},
        notes=notes,
    )


if __name__ == "__main__":
    run_metric_command(
        compute_score,
        __doc__,
        data={"required": True, "help": "the dataset on whose train split the model was trained"},
        pairs={"type": Path, "help": "write a PNG of the closest generated images above their neighbours"},
        weights=make_weights_option("DINOv2's directory"),
    )
