import json

import pytest
from PIL import Image

from layoutdiff.__main__ import main


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["layouts", ".", "--sheet", "a.png", "--counts", "./a.png"], "need a file each"),
        (["layouts", ".", "--max-objects", "0"], "at least 1"),
        (["generate", "missing.json", "--out", "."], "^error: missing.json: No such file"),
    ],
)
def test_invalid_arguments_are_named(tmp_path, monkeypatch, argv, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(argv)


def test_the_output_of_layouts_feeds_generate(shapes, tiny_model, tmp_path, capsys):
    main(
        [
            "layouts",
            str(shapes),
            "--split",
            "val",
            "--sheet",
            f"{tmp_path}/s.png",
            "--counts",
            f"{tmp_path}/c.png",
        ]
    )
    lines, report = capsys.readouterr()
    assert [json.loads(line)["id"] for line in lines.splitlines()] == list(range(6))
    assert "coco, val: 6 images, 18 objects, 3 classes" in report
    assert Image.open(tmp_path / "s.png").width > 1500 and Image.open(tmp_path / "c.png").width > 500

    (tmp_path / "all.jsonl").write_text(lines)
    main(["generate", f"{tmp_path}/all.jsonl", f"--out={tmp_path}/out", f"--model={tiny_model}", "--steps=1"])
    assert len(list((tmp_path / "out").iterdir())) == 6


@pytest.mark.parametrize(("options", "expected_count"), [([], 30), (["--max-objects=8"], 8)])
def test_every_box_is_printed_unless_there_is_a_limit(tmp_path, capsys, options, expected_count):
    Image.new("RGB", (64, 64)).save(tmp_path / "cells.png")
    (tmp_path / "classes.txt").write_text("cell\n")
    (tmp_path / "cells.txt").write_text("".join(f"0 {i / 40} 0.5 0.05 0.2\n" for i in range(2, 32)))
    main(["layouts", str(tmp_path), *options])
    assert len(json.loads(capsys.readouterr().out)["objects"]) == expected_count
