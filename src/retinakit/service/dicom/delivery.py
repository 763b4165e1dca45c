"""Send results to each site's PACS, until it has them."""

import logging
from datetime import timedelta

from pydicom import uid
from pynetdicom import AE
from pynetdicom.status import code_to_category
from sqlalchemy import select, update

from retinakit.service.access.actors import SERVICE
from retinakit.service.access.audit import record
from retinakit.service.cases.grades import PENDING
from retinakit.service.dicom.objects import result_objects
from retinakit.service.errors import UnavailableError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Site, now

_LONGEST_WAIT_SECONDS = 900
_LOG = logging.getLogger(__name__)


def deliver_due(programme: Programme) -> None:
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
            if not _deliver(programme, case):
                break


def _deliver(programme: Programme, case: Case) -> bool:
    fault = ""
    try:
        _send(programme, case)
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


def _send(programme: Programme, case: Case) -> None:
    entity, site = AE(programme.config.ae_title), case.site
    entity.connection_timeout = 10
    for sop_class in (uid.EncapsulatedPDFStorage, uid.SecondaryCaptureImageStorage):
        entity.add_requested_context(
            sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
        )
    association = entity.associate(site.pacs_host, site.pacs_port, ae_title=site.pacs_title)
    if not association.is_established:
        refused = association.is_rejected or association.rejected_contexts
        raise UnavailableError("it refused the association" if refused else "it cannot be reached")
    try:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for dataset in result_objects(programme, case):
            if dataset.SOPClassUID not in accepted:
                raise UnavailableError(f"it does not accept {dataset.SOPClassUID.name}")
            status = association.send_c_store(dataset).get("Status")
            if status is None:
                raise UnavailableError("it stopped answering")
            if code_to_category(status) not in ("Success", "Warning"):
                raise UnavailableError(f"it answered status {status:04X}")
    finally:
        association.release()
