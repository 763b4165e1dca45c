import cv2
import numpy as np
import pytest

from retinakit.reports.overlay import draw_overlay, palette
from retinakit.reports.overlay_text import legible

PICTURE = np.full((120, 160, 3), (170, 80, 40), np.uint8)


def lab(colours):
    return cv2.cvtColor(colours[None].astype(np.float32) / 255, cv2.COLOR_RGB2LAB)[0]


def drawn(shares, caption="blue", signed=False):
    return np.asarray(draw_overlay(PICTURE, shares.astype(np.float32), [caption], signed=signed))


def test_lightness_rises_evenly_with_the_size_of_a_share():
    both = palette(signed=True)
    for colours in (palette(signed=False), both[128:], both[:128][::-1]):
        steps = np.diff(lab(colours[::31])[:, 0])
        assert steps.min() > 0 and steps.max() < 1.3 * steps.min()
    assert lab(both)[0, 0] == pytest.approx(lab(both)[-1, 0], abs=1)


@pytest.mark.parametrize("signed", [False, True])
def test_the_legends_ends_are_the_colours_on_the_picture(signed):
    shares = np.zeros((120, 160))
    shares[10:40, 10:40], shares[70:100, 10:40] = 3, -3 * signed
    overlay = drawn(shares, signed=signed)
    assert (overlay[:120, 60:160] == PICTURE[:, 60:]).all()
    high, low, legend = overlay[25, 25], overlay[85, 25], overlay[120:].reshape(-1, 3)
    assert (high != low).any() and (high != PICTURE[0, 0]).any()
    assert (legend == high).all(axis=1).any() and (legend == low).all(axis=1).any()


@pytest.mark.parametrize("signed", [False, True])
def test_an_empty_map_leaves_the_picture_as_it_is(signed):
    assert (drawn(np.zeros((120, 160)), signed=signed)[:120, :160] == PICTURE).all()


def test_any_name_is_drawn_as_its_own_text():
    names = [r"$\frac{$", "青光眼", "白内障", "œdème", "two\nlines", "long " * 500]
    assert len({drawn(np.zeros((120, 160)), name).tobytes() for name in names}) == len(names)
    assert legible("œdème\n$x$")[0] == "œdème $x$"
    assert legible("青光眼")[0] in ("青光眼", r"\u9752\u5149\u773c")
