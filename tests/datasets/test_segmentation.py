import numpy as np
import pytest
from PIL import Image

from retinakit.datasets.segmentation import mask_columns, read_mask
from retinakit.errors import UnreadableImageError

MARKED = np.zeros((40, 48), bool)
MARKED[8:24, 16:40] = True


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bits.png", True),
        ("ones.png", np.uint8(1)),
        ("deep.png", np.uint16(65535)),
        ("floats.tif", np.float32(1)),
        ("white.gif", np.uint8(255)),
        ("lossy.jpg", np.uint8(255)),
        ("red.tif", np.uint8([255, 0, 0])),
        ("clear.png", np.uint8([0, 200, 0, 255])),
    ],
)
def test_masks_are_read_as_people_save_them(name, value, tmp_path):
    Image.fromarray(np.multiply.outer(MARKED, value)).save(tmp_path / name)
    assert (read_mask([tmp_path / name], MARKED.shape) == MARKED).all()


@pytest.mark.parametrize(("disc", "cup"), [(1, 2), (128, 255)])
def test_a_map_of_several_classes_is_refused(disc, cup, tmp_path):
    levels = MARKED * np.uint8(disc)
    levels[12:20, 20:30] = cup
    Image.fromarray(levels).save(tmp_path / "both.png")
    with pytest.raises(UnreadableImageError, match="several classes"):
        read_mask([tmp_path / "both.png"])


def test_mask_columns_are_found_in_any_case_and_spacing():
    columns = ["image", "Optic Disc Mask", "cup_mask", "mask_quality"]
    assert mask_columns(columns) == {"optic_disc": "Optic Disc Mask", "cup": "cup_mask"}
