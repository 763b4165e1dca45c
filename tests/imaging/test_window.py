import numpy as np
import pytest

from retinakit.imaging.window import Window


@pytest.mark.parametrize("window", [Window(-20.5, 10.25, 150, 120), Window(30, 35.5, 60, 60)])
def test_a_mask_comes_back_to_its_place(window):
    mask = np.zeros((100, 140), np.uint8)
    mask[50:71, 44:80] = 255
    back = window.put_back(window.cut(mask, 96).astype(np.float32), mask.shape)
    assert np.average(np.argwhere(back >= 0), axis=0, weights=back.ravel()) == pytest.approx(
        [60, 61.5], abs=0.1
    )


def test_a_map_fills_its_window_and_no_more():
    back = Window(4, -3, 20, 20).put_back(np.ones((2, 2), np.float32), (30, 30))
    assert back[:17, 4:24].sum() == back.sum() == 17 * 20
