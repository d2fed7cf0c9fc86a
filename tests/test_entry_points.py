import pytest

from tests.helpers import run_python

METRICS = "fid inception_score diversity cas yolo_score scene_fid box_ap region_accuracy"
EVALUATIONS = f"sample export compare tables ablation {METRICS}"


@pytest.mark.parametrize(
    "entry", ["layoutdiff", "demo", "train", "eval", *(f"eval.{e}" for e in EVALUATIONS.split())]
)
def test_help_does_not_import_torch(entry):
    result = run_python("-X", "importtime", "-m", entry, "--help")
    assert "usage:" in result.stdout and " torch\n" not in result.stderr
