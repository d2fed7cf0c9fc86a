"""Drawing layouts and image grids."""

import zlib
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from layoutdiff.layout.layout import Layout

GAP = 4


def _get_label_color(label: str) -> str:
    return f"hsl({zlib.crc32(label.encode()) % 360}, 70%, 38%)"


def draw_layout(layout: Layout, background: Image.Image | int, has_captions: bool = True) -> Image.Image:
    """The boxes over an image, or over a blank square of the given side."""
    if isinstance(background, int):
        background = Image.new("RGB", (background, background), "#f4f4f2")
    image = background.copy()
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(max(10, image.width // 21))
    caption_boxes: list[tuple[float, float, float, float]] = []
    for item in layout:
        x0, y0, x1, y1 = item.to_pixels(*image.size)
        draw.rectangle((x0, y0, x1 - 1, y1 - 1), outline=_get_label_color(item.label), width=2)
    for item in layout if has_captions else ():
        x, y, _, _ = item.to_pixels(*image.size)
        _, _, width, height = draw.textbbox((3, 2), item.label, font)
        x = min(x, int(image.width - width - 3))
        while any(x < c[2] and c[0] < x + width and y < c[3] and c[1] < y + height for c in caption_boxes):
            y += int(height)  # below the caption that it would overlap
        caption_boxes.append((x, y, x + width + 3, y + height))
        draw.rectangle(caption_boxes[-1], fill=_get_label_color(item.label))
        draw.text((x + 3, y), item.label, "white", font)
    return image


def make_image_grid(rows: Sequence[Sequence[Image.Image]], side: int) -> Image.Image:
    """A grid of squares of the given side."""
    step = side + GAP
    grid = Image.new("RGB", (max(map(len, rows)) * step - GAP, len(rows) * step - GAP), "white")
    for i, row in enumerate(rows):
        for j, image in enumerate(row):
            grid.paste(image.resize((side, side), Image.Resampling.LANCZOS), (j * step, i * step))
    return grid


def make_layout_strip(
    layouts: Sequence[Layout], images: Sequence[Image.Image], side: int = 256
) -> Image.Image:
    """Each layout above its image."""
    return make_image_grid([[draw_layout(layout, side) for layout in layouts], images], side)
