"""C-ECHO, C-STORE and the worklist's C-FIND, for listed callers."""

import io
import logging
import ssl
from collections.abc import Iterator
from dataclasses import replace

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.events import Event
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    ModalityWorklistInformationFind,
    Verification,
)
from pynetdicom.transport import ThreadedAssociationServer

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor
from retinakit.service.access.sites import listed_caller
from retinakit.service.config import MEGABYTE
from retinakit.service.dicom.objects import MANUFACTURER, tags_to_repeat
from retinakit.service.dicom.worklist import worklist
from retinakit.service.errors import UnavailableError
from retinakit.service.intake.receiving import Cover, receive
from retinakit.service.intake.uploads import Upload
from retinakit.service.programme import Programme

_PHOTOGRAPHS = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
)
# Where a sender offers several, the first is taken: never ask it to compress with loss.
_SYNTAXES = [
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian),
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    *(uid.RLELossless, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEG2000),
]
_STORED, _NOT_AUTHORISED, _OUT_OF_RESOURCES, _NOT_UNDERSTOOD = 0x0000, 0x0124, 0xA700, 0xC000
_PENDING, _CANCELLED = 0xFF00, 0xFE00
_CALLER_NOT_RECOGNISED = (1, 1, 3)
_LOG = logging.getLogger(__name__)


def start_receiver(
    programme: Programme, host: str, port: int, tls: ssl.SSLContext | None = None
) -> ThreadedAssociationServer:
    """Listen for DICOM in the background."""
    entity = AE(programme.config.ae_title)
    entity.require_called_aet = True
    entity.maximum_associations = 32
    entity.maximum_pdu_size = 2**18
    entity.add_supported_context(Verification)
    entity.add_supported_context(ModalityWorklistInformationFind)
    for sop_class in _PHOTOGRAPHS:
        entity.add_supported_context(sop_class, list(_SYNTAXES))
    handlers = [
        (evt.EVT_REQUESTED, _admit, [programme]),
        (evt.EVT_PDU_RECV, _limit_size, [programme]),
        (evt.EVT_C_STORE, _store, [programme]),
        (evt.EVT_C_FIND, _find, [programme]),
    ]
    try:
        server = entity.start_server(
            (host, port),
            block=False,
            ssl_context=tls,
            evt_handlers=handlers,  # type: ignore[arg-type]
        )
    except OSError as error:
        raise RetinakitError(f"Cannot receive DICOM on {host}:{port}: {error.strerror}.") from None
    assert server  # None only when blocking
    return server


def _caller(event: Event, programme: Programme) -> Actor | None:
    peer = event.assoc.requestor
    title = peer.primitive.calling_ae_title if peer.primitive else ""
    return listed_caller(programme, title, peer.address)


def _admit(event: Event, programme: Programme) -> None:
    admitted = False
    try:
        admitted = _caller(event, programme) is not None
    finally:  # pynetdicom would swallow an error here, and let the caller in
        if not admitted:
            _LOG.warning("Refused an unlisted DICOM caller at %s", event.assoc.requestor.address)
            event.assoc.acse.send_reject(*_CALLER_NOT_RECOGNISED)
            event.assoc.kill()


def _limit_size(event: Event, programme: Programme) -> None:
    """An object is gathered in memory, so one far past the limit is cut off as it arrives."""
    message = event.assoc.dimse.message
    limit = (programme.config.max_file_mb + 1) * MEGABYTE
    if message and message.data_set and message.data_set.tell() > limit:
        event.assoc.abort(block=False)


def _find(event: Event, programme: Programme) -> Iterator[tuple[int, Dataset | None]]:
    if not (actor := _caller(event, programme)):
        yield _NOT_AUTHORISED, None
        return
    for item in worklist(programme, actor, event.identifier, event.assoc.requestor.ae_title):
        if event.is_cancelled:
            yield _CANCELLED, None
            return
        yield _PENDING, item


def _store(event: Event, programme: Programme) -> int | Dataset:
    """Success is answered only once the photograph is safely stored."""
    try:
        if not (actor := _caller(event, programme)):  # removed since the association began
            return _NOT_AUTHORISED
        dataset = event.dataset
        if dataset.get("Manufacturer") == MANUFACTURER:  # a PACS forwarding our own heatmap
            return _STORED
        tags = tags_to_repeat(dataset)
        name = f"{tags['SOPInstanceUID']}.dcm"
        upload = Upload.checked(name, io.BytesIO(event.encoded_dataset()), programme.config)
        cover = Cover(upload.tags.patient, upload.patient_name)
        receive(programme, actor, [replace(upload, dicom=tags)], cover)
    except RetinakitError as error:
        _LOG.warning("Refused a DICOM object: %s", type(error).__name__)
        refusal = Dataset()
        refusal.Status = (
            _OUT_OF_RESOURCES if isinstance(error, UnavailableError) else _NOT_UNDERSTOOD
        )
        refusal.ErrorComment = (
            str(error).encode("ascii", "replace").decode().replace("\\", "/")[:64]
        )
        return refusal
    except Exception as error:  # parsers raise nearly any type, and quote the tags
        _LOG.error("Could not take in a DICOM object: %s", type(error).__name__)
        return _NOT_UNDERSTOOD
    return _STORED
