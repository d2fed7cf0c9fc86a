"""Axis-aligned bounding boxes of the shapes that annotation tools draw."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from layoutdiff.data.custom.entry import Corners


def parse_numbers(values: Iterable[Any]) -> list[float]:
    """One float per value, or NaN where it is not a number. Decimal commas are accepted."""
    numbers = []
    for value in values:
        try:
            numbers.append(float(value.replace(",", ".") if isinstance(value, str) else value))
        except (TypeError, ValueError, OverflowError):
            numbers.append(math.nan)
    return numbers


def parse_size(width: Any, height: Any) -> tuple[float, float] | None:
    width, height = parse_numbers([width, height])
    return (width, height) if 0 < width < math.inf and 0 < height < math.inf else None


def parse_angle(value: Any) -> float:
    """An absent angle is 0. So is text, since `rotation` may also be the name of a user's attribute."""
    (angle,) = parse_numbers([value])
    return angle if math.isfinite(angle) else 0


def bound_points(coordinates: Sequence[float]) -> Corners:
    """Of the points x, y, x, y, ..."""
    if len(coordinates) < 4 or len(coordinates) % 2 or not math.isfinite(sum(coordinates)):
        return []
    xs, ys = coordinates[0::2], coordinates[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def bound_rotated_box(corners: Corners, degrees: float, pivot: tuple[float, float] | None = None) -> Corners:
    """Of a box in pixels after a clockwise rotation about `pivot`, which defaults to its centre."""
    if not degrees % 360:
        return corners
    x0, y0, x1, y1 = corners
    pivot_x, pivot_y = pivot or ((x0 + x1) / 2, (y0 + y1) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot_x, y - pivot_y) for x in (x0, x1) for y in (y0, y1)]
    points = [(pivot_x + x * cos - y * sin, pivot_y + x * sin + y * cos) for x, y in offsets]
    return bound_points([round(value, 9) for point in points for value in point])  # cos 90° is not exactly 0


def bound_ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Corners:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    half_width = math.hypot(radius_x * cos, radius_y * sin)
    half_height = math.hypot(radius_x * sin, radius_y * cos)
    return [x - half_width, y - half_height, x + half_width, y + half_height]


def convert_xywh(x: float, y: float, width: float, height: float) -> Corners:
    return [x, y, x + width, y + height]


def convert_center_xywh(x: float, y: float, width: float, height: float) -> Corners:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
