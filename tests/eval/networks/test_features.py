import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from eval.networks.features import Dinov2, Inception, ResNet
from eval.results.samples import Region, Samples
from layoutdiff import InputError
from layoutdiff.io.images import load_image
from layoutdiff.perception.detector import Detector
from tests.eval.helpers import MeanColor


def test_another_networks_weights_are_refused(tmp_path):
    for content in ([torch.ones(1)], {"weight": torch.ones(1)}):
        torch.save(content, path := tmp_path / "other.pth")
        with pytest.raises(InputError, match=r"other\.pth is not"):
            Inception("2048", path, "cpu")


def test_non_finite_features_are_refused(sampled_run):
    with pytest.raises(InputError, match=r"colors\.pth is corrupt"):
        list(MeanColor(gain=np.nan)([*map(Region, Samples.open(sampled_run).real)]))


def test_a_corrupt_or_incomplete_transformer_is_refused(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=12, num_hidden_layers=1)
    Dinov2Model(config).save_pretrained(tmp_path)
    assert not Dinov2(tmp_path, "cpu").weights.is_published
    config.num_hidden_layers = 2
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"encoder\.layer\.1"):
        Dinov2(tmp_path, "cpu")
    os.truncate(tmp_path / "model.safetensors", 1000)
    for network in (Dinov2, Detector):
        with pytest.raises(InputError, match="or is not a"):
            network(str(tmp_path), "cpu")


def test_a_batch_has_each_images_own_detections(shared, hub):
    images = [load_image(path) for path in sorted(shared.glob("coco-holdout/images/*.jpg"))[:2]]
    detector = Detector()
    for actual, expected in zip(detector.detect_batch(images), map(detector, images), strict=True):
        assert actual[0].category == expected[0].category
        assert actual[0].box == pytest.approx(expected[0].box, abs=1e-4)


def test_resnet_features_are_the_input_of_its_classifier(shared, hub):
    """The classifier's own last layer must name a zebra, which it cannot if the preprocessing is wrong."""
    extractor, (path,) = ResNet(None, "cpu"), shared.glob("scenes/images/coco_000034.jpg")
    tensors, (features,) = load_file(extractor.weights.path), extractor([Region(path)])
    logits = features @ tensors["classifier.1.weight"].numpy().T + tensors["classifier.1.bias"].numpy()
    assert extractor.network.config.id2label[int(logits.argmax())] == "zebra"
