import json

import numpy as np
import pytest
from PIL import Image

from layoutdiff import InputError, LayoutDiffusionPipeline
from layoutdiff.__main__ import main
from layoutdiff.io.png import read_metadata
from tests.helpers import BEACH, create_tiny_pipeline, get_pixels, run_python


def generate(*argv):
    main(["generate", *map(str, argv)])


def test_generate_is_the_pipeline_and_never_overwrites(tiny_model, tmp_path):
    (layout := tmp_path / "beach.json").write_text(json.dumps(BEACH))
    for _ in range(2):
        generate(layout, "--out", tmp_path, "--model", tiny_model, "--seed", 4, "--count", 2, "--steps", 3)
    names = {path.stem for path in tmp_path.glob("*.png")}
    assert names == {"beach-seed4", "beach-seed5", "beach-seed4-2", "beach-seed5-2"}
    expected = LayoutDiffusionPipeline.from_pretrained(tiny_model)(BEACH, 5, 3).images[0]
    assert np.array_equal(get_pixels(Image.open(tmp_path / "beach-seed5.png")), get_pixels(expected))


def test_an_invalid_layout_gets_the_librarys_message(tiny_model, pipe, tmp_path):
    invalid = [{"label": "skye", "box": [0, 0, 1, 1]}]
    (tmp_path / "a.json").write_text(json.dumps(invalid))
    result = run_python(
        "-m", "layoutdiff", "generate", tmp_path / "a.json", "--out", tmp_path / "o", "--model", tiny_model
    )
    with pytest.raises(InputError) as caught:
        pipe(invalid)
    assert (result.returncode, result.stderr) == (1, f"error: {caught.value}\n")
    assert not (tmp_path / "o").exists()


def test_a_model_with_its_own_decoder_needs_no_heavy_imports(tmp_path):
    options = {"colors": ["red"], "box_map": True, "inpainting": True, "guidance_input": True}
    create_tiny_pipeline(latent=True, **options).save_pretrained(tmp_path / "model")
    (layout := tmp_path / "a.json").write_text(json.dumps([BEACH[0] | {"color": "red"}]))
    argv = ["generate", layout, "--out", tmp_path, "--model", tmp_path / "model", "--steps", 1, "--seed", 0]
    result = run_python("-X", "importtime", "-m", "layoutdiff", *argv)
    assert read_metadata(tmp_path / "a-seed0.png")["decoder"] == "model"
    assert {"diffusers", "huggingface_hub", "sympy", "torchvision", "transformers"}.isdisjoint(
        result.stderr.split()
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [("--count=0", "--count must be .*, not 0"), ("--decoder=x", "decoder must be .*'x'")],
)
def test_an_invalid_option_is_reported_by_name(tiny_model, tmp_path, option, message):
    (layout := tmp_path / "a.json").write_text(json.dumps(BEACH))
    with pytest.raises(SystemExit, match=message):
        generate(layout, "--out", tmp_path, "--model", tiny_model, option)


def test_the_size_option(tiny_model, tmp_path, capsys):
    (layout := tmp_path / "a.json").write_text(json.dumps(BEACH))
    generate(layout, "--out", tmp_path, "--model", tiny_model, "--seed", 0, "--steps", 1, "--size", "70x64")
    assert Image.open(tmp_path / "a-seed0.png").size == (70, 64)
    with pytest.raises(SystemExit):
        generate(layout, "--out", tmp_path, "--size", "512")
    assert "--size: must be WIDTHxHEIGHT in pixels, such as 1024x512, not '512'" in capsys.readouterr().err
