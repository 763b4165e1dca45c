import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from retinakit.clinical.identity import Eye, Identity
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import decode
from tests.dicom_files import write_dicom
from tests.photo_formats import FORMATS


@pytest.fixture(scope="module")
def rgb(example_photo):
    return np.asarray(Image.open(example_photo).resize((400, 400)).crop((0, 20, 400, 380)))


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_pixels(form, rgb, tmp_path, program):
    path = FORMATS[form](rgb, tmp_path / "eye", program)
    assert np.abs(decode(path).rgb.astype(int) - rgb).mean() < 1.5
    assert decode(path.read_bytes(), min_side=90).rgb.shape == (90, 100, 3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", FORMATS)
def test_a_truncated_file_is_never_decoded(form, rgb, tmp_path, program):
    content = FORMATS[form](rgb, tmp_path / "eye", program).read_bytes()
    for kept in (0.01, 0.6, 0.95):
        with pytest.raises(UnreadableImageError):
            decode(content[: int(kept * len(content))])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", [form for form in FORMATS if re.match("dicom.*(jpeg|rle)", form)])
def test_damaged_dicom_never_ends_the_process(form, rgb, tmp_path, program):
    content = FORMATS[form](rgb[::5, ::5].copy(), tmp_path / "eye", program).read_bytes()
    start = content.index(b"\xe0\x7f\x10\x00")
    refused = 0
    for offset in range(start + 20, start + 140):
        try:
            decode(content[:offset] + b"\xf3" + content[offset + 1 :])
        except UnreadableImageError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty"), (b"hello" * 50, "not a JPEG"), (b"GIF89a", "not a JPEG")],
)
def test_what_is_no_image_is_named(content, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        decode(content)


@pytest.mark.parametrize("side", [8_000, 11_000, 60_000])
def test_a_bomb_is_refused_from_its_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))
    with pytest.raises(UnreadableImageError, match="50 megapixels"):
        decode(png + b"\0\0\0\0IDAT")


def test_dicom_tags_give_the_identity(rgb, tmp_path):
    tags = {"PatientID": "007", "InstitutionName": "Clínica", "StudyDate": "20260304"}
    path = write_dicom(tmp_path / "a.dcm", rgb, ImageLaterality="L", Laterality="R", **tags)
    assert decode(path).identity == Identity(
        "007", Eye.LEFT, "Clínica", "20260304", taken="2026-03-04"
    )
    assert decode(write_dicom(path, rgb, ImageLaterality="B")).identity.eye is None


def test_a_dicom_volume_is_not_a_photograph(rgb, tmp_path):
    with pytest.raises(UnreadableImageError, match="2 frames"):
        decode(write_dicom(tmp_path / "a.dcm", np.stack([rgb, rgb])))


def test_arrays_of_floats_or_the_wrong_shape(rgb):
    assert np.array_equal(decode(rgb / 255).rgb, rgb)
    with pytest.raises(UnreadableImageError, match="shape"):
        decode(rgb.transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png"])
def test_a_reduced_picture_knows_its_upright_size(name, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (203, 201), "red").save(tmp_path / name, exif=exif)
    picture = decode(decode(tmp_path / name, min_side=100), min_side=40)
    assert (picture.reduction, picture.size) == (4, (201, 203))


@pytest.mark.parametrize(
    ("tag", "spacing"), [([0.004, 0.005], (0.004, 0.005)), (None, None), ([0, 0], None), (1, None)]
)
def test_dicom_gives_its_pixel_spacing(tag, spacing, rgb, tmp_path):
    path = write_dicom(tmp_path / "eye.dcm", rgb, PixelSpacing=tag)
    assert decode(decode(path), min_side=20).spacing == spacing
