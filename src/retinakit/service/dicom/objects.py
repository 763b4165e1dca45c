"""Results as DICOM objects, in the study of the photographs that they are about."""

import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, FileMetaDataset, uid

from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.pixels import RGB
from retinakit.service.cases.grades import heat_overruled
from retinakit.service.programme import Programme
from retinakit.service.reporting.pdf import report_pdf
from retinakit.service.reporting.pictures import field_picture, with_heat
from retinakit.service.reporting.summary import report_status
from retinakit.service.storage.schema import Case, Photograph

MANUFACTURER = "retinakit"

_REFERENCES = ("SOPClassUID", "SOPInstanceUID")
_PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "StudyDescription"),
    *("AccessionNumber", "ReferringPhysicianName"),
)
_HEATMAP_SIDE = 768


def tags_to_repeat(dataset: Dataset) -> dict[str, Any]:
    """Return the tags of a received object that its results must carry."""
    tags = {name: str(dataset.get(name) or "") for name in (*_REFERENCES, *_PATIENT_AND_STUDY)}
    if missing := [name for name in (*_REFERENCES, "StudyInstanceUID") if not tags[name]]:
        raise RetinakitError(f"The object has no {missing[0]}.")
    return tags


def result_objects(programme: Programme, case: Case) -> Iterator[Dataset]:
    """Make a report for each study, and then a heatmap for each graded photograph.

    UIDs follow from the content, so that sending twice leaves one copy in the PACS.
    """
    received = [
        (photograph, photograph.dicom) for photograph in case.all_photographs if photograph.dicom
    ]
    pdf = report_pdf(programme, case)
    for study in dict.fromkeys(tags["StudyInstanceUID"] for _, tags in received):
        yield _report(
            case, pdf, [tags for _, tags in received if tags["StudyInstanceUID"] == study]
        )
    for photograph, tags in received:
        if photograph.removed or heat_overruled(case, photograph):
            continue
        try:
            pixels = with_heat(field_picture(programme, photograph.id, _HEATMAP_SIDE), photograph)
        except UnreadableImageError:
            continue
        if pixels is not None:
            yield _heatmap(case, photograph, tags, pixels)


def _report(case: Case, pdf: bytes, sources: Sequence[dict[str, Any]]) -> Dataset:
    series = f"{case.id} report {sources[0]['StudyInstanceUID']}"
    report = _instance(
        uid.EncapsulatedPDFStorage, sources[0], series, case.version, case.updated_at
    )
    report.Modality = "DOC"
    report.SeriesNumber = 900
    report.SeriesDescription = "Retinal screening report"
    report.DocumentTitle = f"Retinal screening report ({report_status(case)})"
    report.VerificationFlag = "VERIFIED" if case.signed_at else "UNVERIFIED"
    report.AcquisitionDateTime = ""
    report.BurnedInAnnotation = "YES"
    report.ConceptNameCodeSequence = []
    report.SourceInstanceSequence = [_reference(tags) for tags in sources]
    report.MIMETypeOfEncapsulatedDocument = "application/pdf"
    report.EncapsulatedDocumentLength = len(pdf)
    report.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    return report


def _heatmap(case: Case, photograph: Photograph, tags: dict[str, Any], pixels: RGB) -> Dataset:
    # Laterality belongs to the series, so each eye has its own.
    series = f"{case.id} heatmaps {tags['StudyInstanceUID']} {photograph.eye}"
    number = photograph.position + 1
    image = _instance(uid.SecondaryCaptureImageStorage, tags, series, number, case.created_at)
    image.Modality = "OT"
    image.SeriesNumber = {"right": 901, "left": 902}.get(photograph.eye or "", 903)
    image.SeriesDescription = "Model's heatmap, not for diagnosis"
    image.Laterality = (photograph.eye or "")[:1].upper()
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.PatientOrientation = ["L", "F"]
    image.BurnedInAnnotation = "NO"
    image.SourceImageSequence = [_reference(tags)]
    image.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    return image


def _instance(
    sop_class: uid.UID, tags: dict[str, Any], series: str, number: int, made: datetime
) -> Dataset:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SpecificCharacterSet = "ISO_IR 192"
    for name in _PATIENT_AND_STUDY:
        setattr(dataset, name, tags[name])
    dataset.SOPClassUID = sop_class
    dataset.SeriesInstanceUID = derived_uid(series)
    dataset.SOPInstanceUID = derived_uid(f"{series} {number}")
    dataset.InstanceNumber = number
    local = made.replace(tzinfo=UTC).astimezone()
    dataset.ContentDate, dataset.ContentTime = f"{local:%Y%m%d}", f"{local:%H%M%S}"
    dataset.Manufacturer = MANUFACTURER
    dataset.SoftwareVersions = version("retinakit")
    dataset.ConversionType = "WSD"
    return dataset


def _reference(tags: dict[str, Any]) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = tags["SOPClassUID"]
    reference.ReferencedSOPInstanceUID = tags["SOPInstanceUID"]
    return reference


def derived_uid(name: str) -> str:
    """Return a UID that is always the same for this name."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"
