"""The data files that the wheel contains."""

import tomllib

from layoutdiff.checkpoints import STARTER
from tests.helpers import ROOT

MAX_WHEEL_BYTES = 50_000_000
PACKAGES = ("layoutdiff", "demo", "train", "eval")


def list_package_data():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    return {
        path
        for package, patterns in pyproject["tool"]["setuptools"]["package-data"].items()
        for pattern in patterns
        for path in (ROOT / package).glob(pattern)
    }


def test_the_package_data_includes_the_starter_and_its_decoder():
    expected = {STARTER / name for name in ("config.json", "model.safetensors", "decoder.safetensors")}
    assert expected <= list_package_data()


def test_the_wheel_is_below_its_size_limit_even_uncompressed():
    sources = {path for package in PACKAGES for path in (ROOT / package).rglob("*.py")}
    assert sum(path.stat().st_size for path in sources | list_package_data()) < MAX_WHEEL_BYTES
