"""Ophthalmic DICOM files for tests."""

import pydicom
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
