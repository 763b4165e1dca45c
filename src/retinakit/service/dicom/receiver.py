"""C-ECHO and C-STORE, for listed callers."""

import logging
from dataclasses import replace

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor
from retinakit.service.access.sites import listed_caller
from retinakit.service.cases.intake import receive
from retinakit.service.cases.uploads import Upload
from retinakit.service.config import MEGABYTE
from retinakit.service.dicom.objects import MANUFACTURER, tags_to_repeat
from retinakit.service.errors import UnavailableError
from retinakit.service.programme import Programme
from retinakit.service.text import tidied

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
_CALLER_NOT_RECOGNISED = (1, 1, 3)
_LOG = logging.getLogger(__name__)


def start_receiver(programme: Programme, host: str, port: int) -> ThreadedAssociationServer:
    entity = AE(programme.config.ae_title)
    entity.require_called_aet = True
    entity.maximum_associations = 32
    entity.maximum_pdu_size = 2**18
    entity.add_supported_context(Verification)
    for sop_class in _PHOTOGRAPHS:
        entity.add_supported_context(sop_class, list(_SYNTAXES))
    handlers = [
        (evt.EVT_REQUESTED, _admit, [programme]),
        (evt.EVT_PDU_RECV, _limit_size, [programme]),
        (evt.EVT_C_STORE, _store, [programme]),
    ]
    try:
        server = entity.start_server((host, port), block=False, evt_handlers=handlers)  # type: ignore[arg-type]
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
        upload = Upload.checked(name, event.encoded_dataset(), programme.config)
        receive(
            programme,
            actor,
            [replace(upload, dicom=tags)],
            patient=upload.tags.patient,
            name=tidied(" ".join(tags["PatientName"].replace("^", " ").split())),
        )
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
