import io
import struct
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import decode


def saved(samples, form, **options):
    Image.fromarray(samples).save(stream := io.BytesIO(), form, **options)
    return stream.getvalue()


def gap(source, expected):
    return np.abs(decode(source).rgb.astype(int) - np.atleast_3d(expected)).mean()


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize("deep", [False, True])
def test_every_orientation_is_turned_as_pillow_turns_it(form, deep, small_rgb):
    shallow = small_rgb[..., 0] if deep else small_rgb
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(shallow, "PNG", exif=exif))))
        samples = shallow.astype(np.uint16) * 257 if deep else shallow
        assert gap(saved(samples, form, exif=exif), np.asarray(upright)) == 0


def test_an_odd_exif_tag_does_not_stop_a_turn(small_rgb):
    upside_down = struct.pack("<HHII", 0x0112, 3, 1, 3)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + upside_down + resolution_as_text + bytes(4)
    assert gap(saved(small_rgb[::-1, ::-1], "JPEG", exif=exif, quality=95), small_rgb) < 2.5


@pytest.mark.parametrize("form", ["PNG", "TIFF", "JPEG"])
def test_adobe_rgb_becomes_srgb_and_a_damaged_profile_is_ignored(form, small_rgb):
    adobe, srgb = (imagecodecs.cms_profile(name) for name in ("adobergb", "srgb"))
    duller = imagecodecs.cms_transform(small_rgb, srgb, adobe, colorspace="rgb")
    assert gap(saved(duller, form, icc_profile=adobe), small_rgb) < 3.5 < gap(duller, small_rgb)
    plain = decode(saved(small_rgb, form)).rgb
    for profile in (srgb, adobe[:200]):
        assert gap(saved(small_rgb, form, icc_profile=profile), plain) == 0


def test_deep_tiffs_in_planes_inverted_or_of_floats(small_rgb):
    deep, grey = small_rgb.astype(np.uint16) * 16, small_rgb[..., 0]
    planes = np.ascontiguousarray(deep.transpose(2, 0, 1))
    assert gap(imagecodecs.tiff_encode(planes, photometric=2, planarconfig=2), small_rgb) == 0
    assert gap(imagecodecs.tiff_encode(~(grey.astype(np.uint16) * 257), photometric=0), grey) == 0
    assert gap(saved((grey / 255).astype(np.float32), "TIFF"), grey) == 0


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_picture_scaled_to_16_bits_stays_dark(factor, small_rgb):
    png = cv2.imencode(".png", (small_rgb[..., ::-1] // 5).astype(np.uint16) * factor)[1]
    assert gap(png.tobytes(), small_rgb // 5) == 0


@pytest.mark.parametrize("opacity", [0, 255])
def test_an_unused_fourth_channel(opacity, small_rgb):
    rgba = np.dstack([small_rgb, np.full(small_rgb.shape[:2], opacity, np.uint8)])
    assert gap(saved(rgba, "PNG"), small_rgb) == 0


@pytest.mark.parametrize("form", ["TIFF", "PNG", "WEBP", "MPO"])
def test_several_pictures_in_one_file_are_refused(form, small_rgb):
    other_eye = Image.fromarray(small_rgb[:, ::-1])
    with pytest.raises(UnreadableImageError, match="several pictures"):
        decode(saved(small_rgb, form, save_all=True, append_images=[other_eye]))


def test_a_tiffs_preview_is_no_second_picture(small_rgb):
    preview = Image.fromarray(small_rgb[::4, ::4])
    assert gap(saved(small_rgb, "TIFF", save_all=True, append_images=[preview]), small_rgb) == 0


def test_a_jpeg_that_ends_early_is_not_filled_with_grey(small_rgb):
    jpeg = saved(small_rgb, "JPEG", quality=95)
    with pytest.raises(UnreadableImageError, match="end of the picture is missing"):
        decode(jpeg[: len(jpeg) // 2] + b"\xff\xd9")


def test_a_png_with_a_changed_byte_is_refused(small_rgb):
    png = saved(small_rgb, "PNG")
    for offset in range(100, len(png) - 100, len(png) // 40):
        with pytest.raises(UnreadableImageError):
            decode(png[:offset] + bytes([png[offset] ^ 1]) + png[offset + 1 :])


def test_an_mpo_with_a_preview_or_a_grey_map_is_its_first_picture(small_rgb):
    plain = saved(small_rgb, "JPEG")
    for extra in (small_rgb[::4, ::4], small_rgb[..., 0]):
        mpo = saved(small_rgb, "MPO", save_all=True, append_images=[Image.fromarray(extra)])
        for content in (mpo, mpo[: mpo.rindex(b"\xff\xd8\xff")]):
            assert (decode(content, min_side=20).rgb == decode(plain, min_side=20).rgb).all()


def test_ppm_and_avif(small_rgb):
    assert gap(saved(small_rgb, "PPM"), small_rgb) == 0
    for samples in (small_rgb[..., ::-1], small_rgb[..., 0]):
        deep = cv2.imencode(".pnm", samples.astype(np.uint16) * 257)[1].tobytes()
        assert gap(deep, samples[..., ::-1] if samples.ndim == 3 else samples) == 0
    (exif := Image.Exif())[0x0112] = 6
    assert gap(saved(np.rot90(small_rgb), "AVIF", exif=exif, quality=90), small_rgb) < 2.5


def test_heic():
    # 64 x 48 pixels, red above and blue below. Only a decoder is installed.
    rgb = decode(Path(__file__).with_name("red-over-blue.heic")).rgb
    assert rgb.shape == (48, 64, 3)
    np.testing.assert_allclose(rgb[[4, -4], 32], [(200, 0, 0), (0, 0, 200)], atol=8)


def test_a_pil_image_or_a_decoded_picture_reads_as_its_file(small_rgb):
    (exif := Image.Exif())[0x0112] = 3
    exif.get_ifd(0x8769)[0x9003] = "2024:01:31 10:00:00"
    content = saved(small_rgb, "PNG", exif=exif)
    expected = decode(content, min_side=20)
    assert expected.identity.taken == "2024-01-31" and expected.reduction > 1
    for source in (Image.open(io.BytesIO(content)), decode(content)):
        picture = decode(source, min_side=20)
        assert (picture.rgb == expected.rgb).all()
        assert (picture.identity, picture.reduction) == (expected.identity, expected.reduction)
    grey = small_rgb[..., 0]
    assert gap(Image.fromarray(grey.astype(np.uint16) * 257), grey) == 0
