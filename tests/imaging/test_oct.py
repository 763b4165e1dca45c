import struct
import sys

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.uid import OphthalmicTomographyImageStorage, RLELossless

from retinakit.datasets.dataset import read_dataset
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.oct import picture_of, slice_numbers

# Each slice is darker than the next, so scaling one by its own peak would show.
VOLUME = (np.arange(5)[:, None, None] * 40 + np.arange(48).reshape(6, 8) + 30).astype(np.uint8)


def write_dicom(path, samples=VOLUME, bits=8, patient="p1", compressed=False):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.PatientID = OphthalmicTomographyImageStorage, patient
    dataset.set_pixel_data(samples, "MONOCHROME2", bits)
    if compressed:
        dataset.compress(RLELossless)
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(("bits", "compressed"), [(8, False), (8, True), (12, False), (16, False)])
def test_slices_of_a_dicom_volume_share_one_scale(tmp_path, bits, compressed):
    samples = VOLUME if bits == 8 else VOLUME.astype(np.uint16) << (bits - 8)
    path = write_dicom(tmp_path / "volume", samples, bits, compressed=compressed)
    assert slice_numbers(path) == [2]
    slices = [picture_of(path, number)[..., 0] for number in slice_numbers(path, "all")]
    np.testing.assert_array_equal(slices, VOLUME)
    np.testing.assert_array_equal(picture_of(path)[..., 1], VOLUME[2])


def test_a_single_picture_is_left_to_the_decoder(tmp_path, example_photo):
    for path in (example_photo, write_dicom(tmp_path / "scan.dcm", VOLUME[0])):
        assert slice_numbers(path, "all") == [None]
        assert picture_of(path) == path


def test_a_missing_slice_or_a_damaged_volume_is_unreadable(tmp_path):
    path = write_dicom(tmp_path / "volume.dcm")
    with pytest.raises(UnreadableImageError, match="no slice 5"):
        picture_of(path, 5)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UnreadableImageError):
        picture_of(path)


@pytest.mark.parametrize(("patients", "groups"), [("aab", [0, 0, 1]), ("xxx", [0, 1, 2])])
def test_patients_in_dicom_tags_are_groups_unless_all_are_alike(tmp_path, patients, groups):
    for number, patient in enumerate(patients):
        write_dicom(tmp_path / f"class {number}" / "scan.dcm", patient=patient)
    assert read_dataset(tmp_path).groups.tolist() == groups


def test_a_heidelberg_vol_file(tmp_path, monkeypatch):
    vol_format = pytest.importorskip("eyepy.io.he.vol_reader").vol_format
    from eyepy.core.utils import to_vol_intensity
    from eyepy.io.utils import IntDate

    monkeypatch.setattr(IntDate, "_encode", lambda *_: 0)  # eyepy cannot write this field
    day = "2024-01-31"
    bscans = [
        {"bscan_hdr_size": 256 + 17 * 4 * 8, "num_seg": 17, "quality": 20, "shift": 0}
        | {"start_x": 0, "end_x": 1, "start_y": 1 - place / 5, "end_y": 1 - place / 5}
        | {"iv_transformation": [0] * 6, "layer_segmentations": np.zeros((17, 8), np.float32)}
        | {"data": to_vol_intensity(samples)}
        for place, samples in enumerate(VOLUME)
    ]
    header = {
        "size_x": 8,
        "size_y": 6,
        "n_bscans": 5,
        "size_x_slo": 4,
        "size_y_slo": 4,
        **dict.fromkeys(("scale_x", "scale_y", "distance", "scale_x_slo", "scale_y_slo"), 0.1),
        **dict.fromkeys(("grid_type", "grid_offset", "grid_type1", "grid_offset1"), 0),
        **dict.fromkeys(("id", "reference_id", "prog_id"), "1"),
        "dob": day,
        "exam_time": day,
        "visit_date": day,
        "scan_position": "OD",
        "scan_pattern": 3,
        "localizer": np.zeros((4, 4), np.uint8),
        "bscan_hdr_size": 256 + 17 * 4 * 8,
    }
    path = tmp_path / "scan.VOL"
    path.write_bytes(vol_format.build({**header, "bscans": bscans}))
    assert slice_numbers(path, "all") == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(picture_of(path)[..., 0], VOLUME[2], atol=1)


@pytest.mark.parametrize("name", ["scan.vol", "scan.e2e"])
def test_a_damaged_heidelberg_file_is_unreadable(tmp_path, name):
    pytest.importorskip("eyepy")
    (tmp_path / name).write_bytes(b"not a scan")
    with pytest.raises(UnreadableImageError):
        picture_of(tmp_path / name)


def e2e_export(series):
    """`series` gives each scan's declared number of B-scans, and the numbers of those it holds."""
    records = []
    for scan, (declared, held) in enumerate(series):
        details = struct.pack("<64xI4xI", declared, 3).ljust(428, b"\0")
        records.append((scan, 0, 10004, details))
        for number in held:
            pixels = np.full((6, 8), (56 + number) << 10, "<u2").tobytes()
            image = struct.pack("<5I", len(pixels), 35652097, 48, 6, 8) + pixels
            records.append((scan, 2 * number, 2**30, image))
    entries = bodies = b""
    for scan, number, kind, body in records:
        entries += struct.pack("<II36x", 140 + len(entries), 140 + 44 * len(records) + len(bodies))
        bodies += struct.pack("<24sI4x4i4xI4x", b"MDbData", len(body), 1, 1, scan, number, kind)
        bodies += body
    main, first = (struct.pack("<36sII8x", x, len(records), 88) for x in (b"MDbMDir", b"MDbDir"))
    return b"CMDb".ljust(36, b"\0") + main + first + entries + bodies


def test_an_e2e_export_is_read_whole_or_not_at_all(tmp_path):
    pytest.importorskip("eyepy")
    whole = e2e_export([(3, [2, 0, 1])])
    (path := tmp_path / "scan.e2e").write_bytes(whole)
    levels = [picture_of(path, number).mean() for number in slice_numbers(path, "all")]
    assert levels == pytest.approx([107, 128, 149], abs=1)
    faulty = [
        ("cut short", whole[:-10]),
        ("cut short", whole[:-176]),
        ("2 of 3 B-scans", e2e_export([(3, [0, 1])])),
        ("0 of 1 B-scans", e2e_export([(1, [0]), (1, [])])),
        ("2 raster scans", e2e_export([(1, [0]), (1, [0])])),
    ]
    for number, (reason, content) in enumerate(faulty):
        (path := tmp_path / f"{number}.e2e").write_bytes(content)
        with pytest.raises(UnreadableImageError, match=reason):
            picture_of(path)


def test_without_eyepy_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "retinakit.imaging.heidelberg", raising=False)
    monkeypatch.setitem(sys.modules, "eyepy.io", None)
    (tmp_path / "scan.e2e").touch()
    with pytest.raises(RetinakitError, match=r"pip install .*\[oct\]"):
        picture_of(tmp_path / "scan.e2e")
