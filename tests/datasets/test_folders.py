import os

import pytest
from pydicom import Dataset, uid

from retinakit.datasets.folders import MAX_DEPTH, images_in
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.decode import decode
from retinakit.tables.reading import read_table


def test_a_pipe_is_passed_over_in_a_folder_and_refused_by_name(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.jpg")
    (tmp_path / "broken.jpg").symlink_to("absent.jpg")
    assert list(images_in(tmp_path)) == [tmp_path / "broken.jpg"]
    with pytest.raises(UnreadableImageError, match="not an ordinary file"):
        decode(pipe)
    with pytest.raises(RetinakitError, match="not an ordinary file"):
        read_table(pipe)


def test_folders_are_searched_to_a_stated_depth(tmp_path):
    (deepest := tmp_path.joinpath(*"d" * MAX_DEPTH)).mkdir(parents=True)
    (deepest / "a.jpg").touch()
    assert list(images_in(tmp_path)) == [deepest / "a.jpg"]
    (deepest / "d").mkdir()
    with pytest.raises(RetinakitError, match="limit of 100"):
        list(images_in(tmp_path))


def test_dicom_documents_are_passed_over_but_not_an_image_that_lost_its_pixels(tmp_path):
    kinds = {
        "IM1": uid.EncapsulatedPDFStorage,
        "report.dcm": uid.BasicTextSRStorage,
        "IM2": uid.OphthalmicPhotography8BitImageStorage,
    }
    for name, kind in kinds.items():
        dataset = Dataset()
        dataset.SOPClassUID, dataset.SOPInstanceUID = kind, "1.2.3"
        dataset.Rows = 1000  # some programs copy it into any object
        dataset.save_as(tmp_path / name, implicit_vr=True, enforce_file_format=True)
    assert list(images_in(tmp_path)) == [tmp_path / "IM2"]
