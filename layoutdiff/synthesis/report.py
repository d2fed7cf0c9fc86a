"""What the verifier rejected, as a table, and a grid of the accepted images with their boxes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any, Self

from PIL import ImageOps

from layoutdiff.io.images import load_image
from layoutdiff.io.markdown import format_markdown_table
from layoutdiff.io.png import save_png
from layoutdiff.layout import Layout, LayoutObject
from layoutdiff.layout.drawing import draw_layout, make_image_grid
from layoutdiff.synthesis.verifier import EMPTY

GRID_ROWS, GRID_COLUMNS, GRID_SIDE = 4, 4, 384
LEGEND_ROWS = 15
HEADER = (
    *("class", "real boxes", "boxes written", "checked"),
    *("rejected", "as empty", "as another class", "real boxes rejected"),
)


@dataclass
class Tally:
    """The verifier's decisions. A box counts once, as it was first generated."""

    checked: Counter[str] = field(default_factory=Counter)  # by label
    empty: Counter[str] = field(default_factory=Counter)
    misclassified: Counter[str] = field(default_factory=Counter)
    redone_count: int = 0  # boxes
    dropped_count: int = 0  # layouts

    def add_decisions(self, decisions: Iterable[tuple[str, str]]) -> None:
        """Each is (label, the verifier's class)."""
        for label, decision in decisions:
            self.checked[label] += 1
            if decision != label:
                (self.empty if decision == EMPTY else self.misclassified)[label] += 1

    def __add__(self, other: Self) -> Self:
        return type(self)(*(value + vars(other)[name] for name, value in vars(self).items()))

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        values: list[Any] = [Counter(v) if isinstance(v, dict) else v for v in fields.values()]
        return cls(**dict(zip(fields, values, strict=True)))


def format_report(
    layouts: Sequence[Layout], real_counts: Counter[str], tally: Tally, real_failures: Mapping[str, float]
) -> str:
    """Markdown. `real_failures` is the result of `Verifier.cross_validate`."""

    def format_share(share: float | None) -> str:
        return "–" if share is None else f"{share:.1%}"

    written_counts = Counter(item.label for layout in layouts for item in layout)
    rows = []
    for label, real_count in real_counts.most_common():
        checked, empty, misclassified = tally.checked[label], tally.empty[label], tally.misclassified[label]
        counts = [f"{count:,}" for count in (real_count, written_counts[label], checked)]
        shares = [n / checked if checked else None for n in (empty + misclassified, empty, misclassified)]
        rows.append([label, *counts, *map(format_share, [*shares, real_failures.get(label)])])

    summary = f"Images written: {len(layouts):,}."
    if tally.checked:
        summary += (
            f" Boxes inpainted again: {tally.redone_count:,}. Layouts dropped: {tally.dropped_count:,}."
        )
    else:
        summary += " No box was verified."
    if EMPTY in real_failures:
        summary += f" Empty real boxes that the verifier took for objects: {real_failures[EMPTY]:.1%}."
    return f"{format_markdown_table(HEADER, rows)}\n\n{summary}\n"


def save_image_grid(layouts: Mapping[Path, Layout], path: Path) -> None:
    """The first images, unselected. Captions would hide small objects, so the last cell is a legend."""
    cells, label_counts = [], Counter[str]()
    for image_path, layout in list(layouts.items())[: GRID_ROWS * GRID_COLUMNS - 1]:
        image = ImageOps.contain(load_image(image_path), (GRID_SIDE, GRID_SIDE))
        image = draw_layout(layout, image, has_captions=False)
        cells.append(ImageOps.pad(image, (GRID_SIDE, GRID_SIDE), color="white"))
        label_counts.update(item.label for item in layout)
    legend = [
        LayoutObject(label, (0, row / LEGEND_ROWS, 1, (row + 1) / LEGEND_ROWS))
        for row, (label, _) in enumerate(label_counts.most_common(LEGEND_ROWS))
    ]
    cells.append(draw_layout(Layout(legend), GRID_SIDE))
    save_png(make_image_grid(list(batched(cells, GRID_COLUMNS)), GRID_SIDE), path)
