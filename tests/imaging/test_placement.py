import cv2
import numpy as np
import pytest
from PIL import Image

from retinakit.imaging.placement import frame_of, merge_views, placement_of
from retinakit.imaging.preprocessing import Preprocessing

# The frame's width and height, then the field's centre and radii.
FIELDS = {
    "off centre": ((900, 600), (520, 300), (280, 280)),
    "cut off": ((900, 520), (450, 260), (340, 340)),
    "squashed": ((800, 800), (400, 400), (270, 380)),
    "smaller than the square": ((60, 48), (30, 24), (22, 22)),
}


def centre_of(weights):
    return np.array([np.average(x + 0.5, weights=weights) for x in np.indices(weights.shape)])


def blueness(rgb):
    return (rgb[..., 2].astype(np.float32) - 60).clip(min=0)


@pytest.mark.parametrize("field", FIELDS.values(), ids=FIELDS)
@pytest.mark.parametrize(
    "options",
    [
        {"method": "field"},
        {"method": "field", "zoom": 1.25, "views": "six"},
        {"method": "whole", "views": "flips"},
    ],
    ids=str,
)
def test_a_spot_in_the_views_returns_to_its_place_with_its_total(field, options, tmp_path):
    (width, height), (x, y), radii = field
    rgb = np.zeros((height, width, 3), np.uint8)
    cv2.ellipse(rgb, (x, y), radii, 0, 0, 360, (170, 80, 40), -1)
    cv2.circle(rgb, (x + radii[0] // 3, y - radii[1] // 4), radii[0] // 10, (170, 80, 240), -1)
    # Stored on its side, as a camera may.
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save(path := tmp_path / "a.jpg", exif=exif, quality=98)
    how, frame = Preprocessing(size=64, **options), frame_of(path, 400)
    maps = blueness(how.inputs(how.square(path)))
    placed = placement_of(path, how, frame).on_picture(merge_views(maps, how))
    assert placed.shape == frame.picture.shape[:2] and max(placed.shape) == min(width, 400)
    assert centre_of(placed) == pytest.approx(centre_of(blueness(frame.picture)), abs=1.5)
    assert placed.sum() == pytest.approx(maps.sum() / len(maps), rel=1e-4)


def test_nothing_is_drawn_where_the_model_saw_padding():
    rgb = cv2.circle(np.zeros((200, 400, 3), np.uint8), (200, 100), 140, (170, 80, 40), -1)
    placement = placement_of(rgb, Preprocessing(size=128), frame_of(rgb, 400))
    placed = placement.on_picture(np.ones((128, 128), np.float32))
    assert not placement.seen[:16].any()
    assert np.mean((placed > 0) == rgb.any(axis=-1)) > 0.98
