import io
import subprocess

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.pixels import convert_color_space

from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import decode
from retinakit.imaging.oct import picture_of
from tests.dicom_files import replace_pixels, write_dicom

ADOBE_YBR = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\x01"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.dcm"


def gap(source, expected):
    return np.abs(decode(source).rgb.astype(int) - np.atleast_3d(expected)).mean()


def encoded(rgb, form, **options):
    Image.fromarray(rgb).save(stream := io.BytesIO(), form, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +tb",
        "dcmconv +td",
        "dcmcjpeg +ee",
        "dcmcjpeg +ee +bt",
        "dcmcjpeg +ep",
        "dcmcjpeg +eb +fs 1 -ot",
        "dcmcjpeg +el +sv 4",
        "dcmcjpls +in",
        "dcmcjpls +en",
        "dcmcrle",
        "dcmquant",
    ],
)
@pytest.mark.parametrize("planar", [0, 1])
def test_whatever_dcmtk_makes_of_a_photograph(command, planar, small_rgb, path, program):
    samples = small_rgb.transpose(2, 0, 1) if planar else small_rgb
    replace_pixels(write_dicom(path, small_rgb), samples.tobytes(), PlanarConfiguration=planar)
    tool, *options = command.split()
    subprocess.run([program(tool), *options, path, made := path.with_name("b")], check=True)
    assert gap(made, small_rgb) < 2.5


@pytest.mark.parametrize("tag", ["RGB", "YBR_FULL_422"])
@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit])
@pytest.mark.parametrize("marks", ["jfif", "adobe", "both", "only subsampled", "rgb"])
def test_a_jpeg_stream_outranks_the_photometric_tag(marks, syntax, tag, small_rgb, path):
    jpeg = encoded(small_rgb, "JPEG", quality=95, keep_rgb=marks == "rgb")
    start, jfif, rest = jpeg[:2], jpeg[2:20], jpeg[20:]
    kept = {"adobe": ADOBE_YBR, "both": jfif + ADOBE_YBR, "only subsampled": b""}.get(marks, jfif)
    write_dicom(path, small_rgb)
    replace_pixels(path, start + kept + rest, syntax, PhotometricInterpretation=tag)
    assert gap(path, small_rgb) < 2.5


@pytest.mark.parametrize(("tag", "mct"), [("RGB", 1), ("YBR_FULL_422", 1), ("YBR_FULL", 0)])
def test_jpeg_2000_is_converted_once(tag, mct, small_rgb, path):
    samples = small_rgb if mct else convert_color_space(small_rgb, "RGB", "YBR_FULL")
    stream = encoded(samples, "JPEG2000", mct=mct, no_jp2=True)
    write_dicom(path, small_rgb)
    replace_pixels(path, stream, uid.JPEG2000, PhotometricInterpretation=tag)
    assert gap(path, small_rgb) < 0.5


def test_ybr_is_converted_as_pydicom_converts_it(path):
    ybr = np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8)
    assert gap(write_dicom(path, ybr, "YBR_FULL"), pydicom.dcmread(path).pixel_array) < 1e-3
    replace_pixels(path, ybr.tobytes()[:20_000], PhotometricInterpretation="YBR_FULL_422")
    assert gap(path, pydicom.dcmread(path).pixel_array) < 1e-3


def test_the_declared_depth_keeps_a_dark_picture_dark(small_rgb, path):
    dark = small_rgb // 5
    assert gap(write_dicom(path, dark.astype(np.uint16) * 16, bits=12), dark) == 0
    dataset = pydicom.dcmread(path)
    dataset.compress(uid.RLELossless, dark.astype(np.uint16) * 16, encoding_plugin="pydicom")
    dataset.save_as(path)
    assert gap(path, dark) == 0


def test_grey_that_is_stored_inverted(small_rgb, path):
    grey = small_rgb[..., 0]
    assert gap(write_dicom(path, 4095 - grey.astype(np.uint16) * 16, "MONOCHROME1", 12), grey) == 0
    assert gap(write_dicom(path, 255 - grey, "MONOCHROME2", RescaleSlope=-1), grey) == 0


def test_the_slices_of_a_volume_go_through_its_palette(path):
    ramp = np.arange(256, dtype="<u2") * 257
    tags = {}
    for colour, table in (("Red", ramp), ("Green", ramp[::-1]), ("Blue", 0 * ramp)):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = table.tobytes()
    write_dicom(path, np.full((3, 8, 8), 200, np.uint8), "PALETTE COLOR", **tags)
    assert picture_of(path, 1)[0, 0].tolist() == [200, 55, 0]


def test_an_icc_profile_is_applied(small_rgb, path):
    adobe, srgb = (imagecodecs.cms_profile(name) for name in ("adobergb", "srgb"))
    duller = imagecodecs.cms_transform(small_rgb, srgb, adobe, colorspace="rgb")
    assert gap(write_dicom(path, duller, ICCProfile=adobe), small_rgb) < 1 < gap(duller, small_rgb)


@pytest.mark.parametrize(
    ("syntax", "tag", "reason"),
    [
        (uid.JPEGBaseline8Bit, "YBR_FULL_422", "JPEG inside is damaged"),
        (uid.JPEG2000, "RGB", "cannot be read"),
        (uid.RLELossless, "RGB", "cannot be read"),
        (uid.MPEG2MPML, "RGB", "compression MPEG2.* is not supported"),
        (None, "HSV", "colour space HSV is not supported"),
    ],
)
def test_a_vendors_scrambled_pixels_are_refused_by_cause(syntax, tag, reason, small_rgb, path):
    noise = np.random.default_rng(0).bytes(small_rgb.size)
    replace_pixels(write_dicom(path, small_rgb), noise, syntax, PhotometricInterpretation=tag)
    with pytest.raises(UnreadableImageError, match=reason):
        decode(path)
