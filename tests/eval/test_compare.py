import shutil
import subprocess
from unittest.mock import ANY
from xml.etree import ElementTree

import matplotlib
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from eval import compare
from eval.results.latex import escape_latex
from eval.results.samples import Samples
from eval.results.score import Score
from eval.results.store import update_results
from layoutdiff import InputError
from layoutdiff.data.published.paper import PAPER_SIZES
from tests.eval.helpers import generate_run, import_run, write_coco, write_noise_images

NAME = r"_a_ *b* [c](d) <i>|$x^2$ 5% & #1 \emph{e} ~f~ `g` --h"


def test_the_table_has_each_runs_latest_scores(sampled_run, tmp_path, capsys):
    first, second = (shutil.copytree(sampled_run, tmp_path / name) for name in "ab")
    for value in (7.0, 1.0):
        update_results(Samples.open(first), {"x": Score("X", value, {})})
    update_results(Samples.open(second), {"x": "no network", "y": Score("Y", 2.5, {})})

    compare.main([str(first), str(second), "--sheet", str(tmp_path / "sheet.png")])
    header, _, *rows = capsys.readouterr().out.splitlines()
    settings = "6 layouts × 2 at 32 px; dpm-solver, 2 steps, guidance 2"
    assert header == "| model | X | Y | samples |"
    assert rows == [f"| tiny (a) | 1.00 |  | {settings} |", f"| tiny (b) |  | 2.50 | {settings} |"]
    width, height = Image.open(tmp_path / "sheet.png").size
    assert (width // compare.GRID_SIDE, height // compare.GRID_SIDE) == (6, 3)


def test_runs_on_different_data_are_refused(sampled_run, tiny_model, shapes, tmp_path):
    fewer = generate_run(tmp_path / "fewer", tiny_model, shapes, "--limit", 2, steps=1)
    with pytest.raises(InputError, match="different layouts"):
        compare.main([str(sampled_run), str(fewer)])

    data = shutil.copytree(shapes, tmp_path / "data")
    Image.new("RGB", (64, 48), "red").save(data / "valid/valid0.png")
    replaced = generate_run(tmp_path / "replaced", tiny_model, data, "--limit", 2, steps=1)
    with pytest.raises(InputError, match="different real images"):
        compare.main([str(fewer), str(replaced)])


@pytest.fixture
def coco_runs(tmp_path, color_features, monkeypatch, capsys):
    """One run that follows the paper's protocol, and one with too few repeats."""
    monkeypatch.setitem(PAPER_SIZES["coco-stuff"], "test", 2)
    data = write_coco(tmp_path / "data", 2)
    for repeats, name in [(5, "complete"), (1, NAME)]:
        files = [f"{i}_{k}.png" for i in range(2) for k in range(repeats)]
        images = write_noise_images(tmp_path / f"images{repeats}", files, (128, 128))
        import_run(tmp_path / f"run{repeats}", images, data, name=name)
        score = Score("FID", 20.0 + repeats, {}, interval=[19.5, 26.25])
        update_results(Samples.open(tmp_path / f"run{repeats}"), {"fid": score})
    capsys.readouterr()
    return [str(tmp_path / "run5"), str(tmp_path / "run1")]


def render_markdown(text):
    return ElementTree.fromstring(f"<body>{MarkdownIt('gfm-like', {'linkify': False}).render(text)}</body>")


def test_markdown_marks_the_papers_figure_and_keeps_names_as_text(coco_runs, tmp_path, capsys):
    compare.main(coco_runs)
    page = render_markdown(capsys.readouterr().out)
    assert [[cell.text for cell in row if cell.text] for row in page.iter("tr")][1:] == [
        ["complete", ANY, "25.00 (19.50 to 26.25)", "2 layouts × 5 at 128 px"],
        [f"{NAME} †", ANY, "21.00 (19.50 to 26.25)", "2 layouts × 1 at 128 px"],
        ["LayoutDiffusion (the paper's figure)", "16.57", "3,097 layouts × 5 at 128 px"],
    ]
    assert page[-1].text == f"† {NAME} is not comparable with the paper's figures: repeats=1, not 5."
    assert (
        render_markdown((tmp_path / "run1/results.md").read_text())[0].text == f"{NAME} on coco-stuff, test"
    )


def test_the_plot_keeps_names_as_text(coco_runs, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        compare.main([*coco_runs, "--plot", str(tmp_path / "plot.svg")])
    texts = [element.text for element in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")]
    assert f"complete {NAME} † LayoutDiffusion (the paper's figure)" in " ".join(texts)
    assert {"FID ↓", "25.00", "21.00", "16.57"} <= set(texts)


def test_latex_has_the_same_cells(coco_runs, tmp_path):
    compare.main([*coco_runs, "--latex", str(tmp_path / "table.tex")])
    assert r"& 16.57 & 3,097 layouts $\times$ 5 at 128 px \\" in (tmp_path / "table.tex").read_text()
    assert escape_latex(r"[a_b] 5% \c") == r"{[}a\_b] 5\% \textbackslash{}c"


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler"
)
def test_latex_compiles_and_keeps_names_as_text(coco_runs, tmp_path):
    compare.main([*coco_runs, "--latex", str(tmp_path / "table.tex")])
    source = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "main.tex").write_text(source)
    subprocess.run(["pdflatex", "-halt-on-error", "main"], cwd=tmp_path, check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "-raw", "main.pdf", "-"], cwd=tmp_path, text=True)
    assert r"5% & #1 \emph{e}" in text and "*b* [c](d) <i>|$x" in text and "--h" in text


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--latex", "existing"], "--latex=existing exists"),
        (["--plot", "a.gif"], "must end in one of .png"),
        (["--plot", "a.png", "--sheet", "./a.png"], "different file"),
        (["--plot", "a.png"], "the runs have none"),
    ],
)
def test_invalid_outputs_are_refused(sampled_run, tmp_path, monkeypatch, argv, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing").write_text("text")
    with pytest.raises(InputError, match=message):
        compare.main([str(sampled_run), *argv])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]
