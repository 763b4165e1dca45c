"""Ophthalmic DICOM files for tests."""

import pydicom
from pydicom.encaps import encapsulate
from pydicom.uid import OphthalmicPhotography8BitImageStorage, generate_uid


def write_dicom(path, pixels, photometric="RGB", bits=8, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = OphthalmicPhotography8BitImageStorage
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = generate_uid(), generate_uid()
    dataset.Modality = "OP"
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


def replace_pixels(path, content, syntax=None, **tags):
    """With raw bytes, or with one frame that is compressed in `syntax`."""
    dataset = pydicom.dcmread(path)
    dataset.PixelData = encapsulate([content]) if syntax else content
    dataset.file_meta.TransferSyntaxUID = syntax or dataset.file_meta.TransferSyntaxUID
    dataset.update(tags)
    dataset.save_as(path)
    return path
