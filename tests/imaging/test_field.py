import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from retinakit.imaging.crop import load_field
from retinakit.imaging.field import crop_to_field, find_field


def disc(x, y, radius, colour=(170, 80, 30), surround=0):
    frame = np.full((600, 900, 3), surround, np.uint8)
    return cv2.circle(frame, (x, y), radius, colour, cv2.FILLED, cv2.LINE_AA)


@given(
    x=st.integers(330, 570),
    y=st.integers(240, 360),
    radius=st.integers(130, 400),
    look=st.sampled_from(
        [((170, 80, 30), 0), ((16, 7, 3), 0), ((170, 80, 30), 255), ((90, 50, 50), 30)]
    ),
)
def test_the_circle_is_found_clipped_off_centre_dark_or_on_white(x, y, radius, look):
    field = find_field(disc(x, y, radius, *look))
    assert (field.x, field.y, field.radius_x, field.radius_y) == pytest.approx(
        (x, y, radius, radius), abs=4
    )


@given(
    width=st.integers(224, 1200),
    height=st.integers(224, 1200),
    radius=st.integers(200, 330),
    mirrored=st.booleans(),
)
def test_the_field_follows_a_resized_or_mirrored_copy(width, height, radius, mirrored):
    assume(0.7 < width / height < 2.2)
    copy = cv2.resize(disc(420, 300, radius), (width, height), interpolation=cv2.INTER_AREA)
    field = find_field(copy[:, ::-1] if mirrored else copy)
    assert field.has_rim and field.alone
    x, y = 900 * field.x / width, 600 * field.y / height
    assert (x, y) == pytest.approx((480 if mirrored else 420, 300), abs=8)
    radii = 900 * field.radius_x / width, 600 * field.radius_y / height
    assert radii == pytest.approx((radius, radius), rel=0.06)


@given(arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(3))))
def test_any_picture_has_no_field_or_one_that_can_be_cut_out(blocks):
    rgb = blocks.repeat(37, axis=0).repeat(29, axis=1)
    if field := find_field(rgb):
        assert crop_to_field(rgb, field, 32).shape == (32, 32, 3)


def test_a_second_field_is_noticed_but_not_a_panel_or_a_shadow():
    pair = disc(230, 300, 200) | disc(670, 300, 170)
    panel = cv2.rectangle(disc(280, 300, 250), (600, 60), (860, 540), (90, 90, 90), cv2.FILLED)
    halved = cv2.line(disc(450, 300, 280), (430, 0), (470, 600), (0, 0, 0), 30)
    assert [find_field(rgb).alone for rgb in (pair, panel, halved)] == [False, True, True]
    assert not find_field(disc(230, 300, 220, (50, 20, 10)) | disc(670, 300, 170)).alone


def test_a_field_that_darkens_towards_one_side_is_no_hand_lens():
    shaded = disc(450, 300, 280, (40, 15, 5)) | (disc(450, 300, 280) & disc(500, 300, 280))
    assert find_field(shaded).box == find_field(disc(450, 300, 280)).box


def test_a_squashed_field_is_stretched_back():
    squashed = cv2.resize(disc(450, 300, 330), (224, 224), interpolation=cv2.INTER_AREA)
    field = find_field(squashed)
    assert field.squashed
    assert field.radius_y / field.radius_x == pytest.approx(1.5, abs=0.04)


def test_a_retina_that_fills_the_frame_is_kept_whole():
    field = find_field(disc(450, 300, 900))
    assert not field.has_rim
    assert field.diameter == pytest.approx(np.hypot(900, 600), rel=0.01)


def test_captions_and_white_margins_stay_out_of_the_crop():
    plain = disc(450, 300, 340)
    framed = cv2.copyMakeBorder(plain, 40, 40, 70, 70, cv2.BORDER_CONSTANT, value=(255,) * 3)
    cv2.putText(framed, "Jane Doe", (75, 75), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3)
    crops = [crop_to_field(rgb, find_field(rgb), 128).astype(int) for rgb in (plain, framed)]
    assert np.abs(crops[0] - crops[1]).mean() < 2
    assert crops[1][..., 2].max() < 50


@pytest.mark.parametrize("shape", [(300, 400, 3), (1, 1, 3), (2, 3000, 3)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_frame_has_no_field(shape, level):
    assert find_field(np.full(shape, level, np.uint8)) is None


def test_a_small_field_in_a_large_frame_is_decoded_in_full(tmp_path):
    frame = np.zeros((2400, 3000, 3), np.uint8)
    frame[:600, :900] = disc(450, 300, 290)
    Image.fromarray(frame).save(tmp_path / "a.jpg")
    assert load_field(tmp_path / "a.jpg", 320).field.diameter == pytest.approx(580, rel=0.04)


def test_a_rim_that_no_camera_gives_is_no_rim(monkeypatch):
    impossible = (999, np.array([0, 0, 9.0, 0]))
    monkeypatch.setattr("retinakit.imaging.field._consensus", lambda *_, **__: impossible)
    field = find_field(np.pad(np.full((80, 80, 3), 150, np.uint8), ((20, 20), (20, 20), (0, 0))))
    assert not field.has_rim and field.diameter > 80


@given(
    x=st.integers(300, 600),
    radius=st.integers(100, 230),
    room=st.integers(20, 100),
    ring=st.integers(0, 45),
    seed=st.integers(0, 99),
)
def test_the_field_inside_a_hand_lens_on_a_dim_surround(x, radius, room, ring, seed):
    blotches = np.random.default_rng(seed).uniform(0.2, 1, (4, 6, 1)) * [1, 0.7, 0.6] * room
    frame = cv2.resize(blotches, (900, 600)).astype(np.uint8)
    cv2.circle(frame, (x, 300), round(1.15 * radius), (ring,) * 3, cv2.FILLED)
    field = find_field(cv2.circle(frame, (x, 300), radius, (170, 80, 30), cv2.FILLED))
    assert field.has_rim and field.alone
    assert (field.x, field.y, field.radius_x) == pytest.approx((x, 300, radius), abs=6)
