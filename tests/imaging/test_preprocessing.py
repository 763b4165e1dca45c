import numpy as np
import pytest

from retinakit.imaging.contrast import enhance
from retinakit.imaging.crop import load_field
from retinakit.imaging.preprocessing import Preprocessing, mostly_fundus


def test_the_default_is_what_the_screener_sees(example_photo):
    how = Preprocessing(size=64)
    expected = enhance(load_field(example_photo, 64).square)
    assert np.array_equal(how.inputs(how.square(example_photo)), expected[None])


@pytest.mark.parametrize(
    ("views", "top_left_pixels"),
    [
        ("single", [11]),
        ("mirror", [11, 14]),
        ("flips", [11, 14, 41, 44]),
        ("six", [11, 14, 0, 2, 20, 22]),
    ],
)
def test_views(views, top_left_pixels):
    square = np.add.outer(10 * np.arange(6), np.arange(6)).astype(np.uint8)[..., None].repeat(3, 2)
    inputs = Preprocessing(size=4, method="whole", zoom=1.5, views=views).inputs(square)
    assert inputs.shape[1:] == (4, 4, 3) and inputs[:, 0, 0, 0].tolist() == top_left_pixels


@pytest.mark.parametrize(
    ("source", "fundus"), [("jsiec", True), ("odir", True), ("mexico_oct", False)]
)
def test_fundus_photographs_are_told_from_b_scans(shared_data, source, fundus):
    assert mostly_fundus(sorted((shared_data / source / "images").iterdir())) is fundus
