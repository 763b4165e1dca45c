"""Send results to each site's PACS, until it has them."""

import logging
from datetime import timedelta

from pydicom import Dataset, uid
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.status import code_to_category
from sqlalchemy import select, update

from retinakit.service.access.actors import SERVICE
from retinakit.service.access.audit import record
from retinakit.service.cases.grades import PENDING
from retinakit.service.dicom.objects import result_objects
from retinakit.service.dicom.tls import Credentials
from retinakit.service.errors import UnavailableError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Site, now

_LONGEST_WAIT_SECONDS = 900
_LOG = logging.getLogger(__name__)


def deliver_due(programme: Programme, credentials: Credentials | None = None) -> None:
    """Send the results whose time has come. `credentials` are for a PACS that uses TLS."""
    due = select(Case).where(Case.deliver_at < now(), Case.outcome != PENDING)
    with programme.database.read() as session:
        sites = session.scalars(select(Site.id).where(Site.pacs_host != "")).all()
    for site_id in sites:
        query = due.filter_by(site_id=site_id).order_by(Case.deliver_at).limit(1)
        # One failure ends a site's turn, so that a PACS which is down delays no other site.
        while True:
            with programme.database.write() as session:
                if not (case := session.scalar(query)):
                    break
                # The retry is booked first: a crash loses nothing, and other replicas pass it by.
                wait = programme.config.delivery_seconds * 2 ** min(case.delivery_attempts, 20)
                case.deliver_at = now() + timedelta(seconds=min(wait, _LONGEST_WAIT_SECONDS))
                case.delivery_attempts += 1
            if not _deliver(programme, case, credentials or Credentials()):
                break


def _deliver(programme: Programme, case: Case, credentials: Credentials) -> bool:
    fault = ""
    try:
        _send(programme, case, credentials)
    except Exception as error:  # whatever it was, the retry is booked
        fault = str(error) if isinstance(error, UnavailableError) else type(error).__name__
        _LOG.warning("Case %s has not reached the PACS yet: %s", case.id, fault)
    with programme.database.write() as session:
        session.execute(update(Site).filter_by(id=case.site_id).values(pacs_fault=fault))
        if not fault:
            unchanged = update(Case).filter_by(id=case.id, version=case.version)
            session.execute(unchanged.values(deliver_at=None))
            record(session, SERVICE, "delivered to the PACS", case.id)
    return not fault


def _send(programme: Programme, case: Case, credentials: Credentials) -> None:
    entity, site = AE(programme.config.ae_title), case.site
    entity.connection_timeout = 10
    for sop_class in (uid.EncapsulatedPDFStorage, uid.SecondaryCaptureImageStorage):
        entity.add_requested_context(
            sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
        )
    tls = (credentials.context(server=False), site.pacs_host) if site.pacs_tls else None
    association = entity.associate(
        site.pacs_host, site.pacs_port, ae_title=site.pacs_title, tls_args=tls
    )
    if not association.is_established:
        refused = association.is_rejected or association.rejected_contexts
        unreached = "it cannot be reached" + ", or its certificate is not trusted" * site.pacs_tls
        raise UnavailableError("it refused the association" if refused else unreached)
    try:
        for dataset in result_objects(programme, case):
            # Failing for a heatmap would send the report again without end.
            if (fault := _store(association, dataset)) and dataset.Modality == "DOC":
                raise UnavailableError(fault)
    finally:
        association.release()


def _store(association: Association, dataset: Dataset) -> str:
    """Send one object, and return why the PACS did not take it."""
    if dataset.SOPClassUID not in {each.abstract_syntax for each in association.accepted_contexts}:
        return f"it does not accept {dataset.SOPClassUID.name}"
    status = association.send_c_store(dataset).get("Status") if association.is_established else None
    if status is None:
        return "it stopped answering"
    return (
        ""
        if code_to_category(status) in ("Success", "Warning")
        else f"it answered status {status:04X}"
    )
