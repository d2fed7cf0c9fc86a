import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from layoutdiff.data.custom.geometry import bound_ellipse, bound_rotated_box
from tests.layoutdiff.data.builders import EXPECTED, IMAGE, make_coco, read_splits, write_files

RADII = st.integers(8, 40)


@given(RADII, RADII, st.floats(-360, 360))
def test_bounds_match_the_rotated_pixels(radius_x, radius_y, degrees):
    corners = [60 - radius_x, 60 - radius_y, 60 + radius_x, 60 + radius_y]
    for draw_shape, actual in [
        (ImageDraw.ImageDraw.rectangle, bound_rotated_box(corners, degrees)),
        (ImageDraw.ImageDraw.ellipse, bound_ellipse(60, 60, radius_x, radius_y, degrees)),
    ]:
        image = Image.new("L", (120, 120))
        draw_shape(ImageDraw.Draw(image), corners, fill=255)
        np.testing.assert_allclose(actual, image.rotate(-degrees).getbbox(), atol=2)


def test_an_infinite_size_is_replaced_by_the_images(tmp_path):
    write_files(tmp_path, {"a.json": make_coco("a.jpg", size=(float("inf"), 40)), "a.jpg": IMAGE})
    assert read_splits(tmp_path) == {"train": {"a.jpg": EXPECTED}}
