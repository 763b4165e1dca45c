"""Take photographs in: store them for good, find their case, and screen them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.clinical.dates import day_in
from retinakit.clinical.identity import Identity
from retinakit.clinical.matching import different_people, id_key
from retinakit.clinical.missing import known_id
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.clinic import add_concerns
from retinakit.service.cases.grades import same_name
from retinakit.service.cases.lifecycle import advance, cases_of, mark_copies, stated_day
from retinakit.service.cases.lookup import find_case
from retinakit.service.cases.states import State, Step, require
from retinakit.service.config import Config
from retinakit.service.errors import ConflictError, ForbiddenError, RefusalError, TooLargeError
from retinakit.service.intake.joining import chosen_case, new_case
from retinakit.service.intake.screening import SCREENING_TIME, same_pixels, screen_photographs
from retinakit.service.intake.uploads import Upload, parse_eye
from retinakit.service.programme import Programme
from retinakit.service.register.patients import add_patient, checked_id, find_patient
from retinakit.service.storage.schema import Case, Patient, Photograph, Site, new_id, now, today
from retinakit.service.text import checked, tidied


@dataclass(frozen=True)
class Cover:
    """What a sender says about the photographs of an upload."""

    patient: str
    name: str = ""
    visit: str = ""
    only_eye: str = ""
    symptoms: str = ""
    note: str = ""


@dataclass(frozen=True)
class Receipt:
    """The case that an upload went to."""

    case: Case
    repeats: int
    """Files that this patient had already, and that were not added again."""


def receive(
    programme: Programme,
    actor: Actor,
    uploads: Sequence[Upload],
    cover: Cover,
    *,
    answer: str | None = None,
) -> Receipt:
    """Add photographs to the patient's case of the same visit, or start one.

    With an `answer`, even an empty one, a person is there to be asked before a case is joined.
    """
    dates = {upload.tags.visit for upload in uploads} - {""}
    if len(dates) > 1:
        raise RefusalError("These DICOM files are from different days. Send each visit alone.")
    visit = known_id(checked(cover.visit)) or tidied("".join(dates))
    cover = replace(cover, patient=checked_id(cover.patient), name=checked(cover.name), visit=visit)

    def case_for(session: Session, uploads: Sequence[Upload]) -> tuple[Case, bool]:
        site = session.get_one(Site, actor.site_id)
        patient = find_patient(session, site.id, cover.patient)
        patient = patient or add_patient(session, site, cover.patient)
        cases = [case for case in cases_of(session, patient) if not case.withdrawn_on]
        known = {p.sha256: case for case in cases for p in case.photographs}
        if all(upload.sha256 in known for upload in uploads):
            case = _repeated(known[uploads[0].sha256], cover)
        else:
            case = _case_of_visit(programme, session, patient, cases, cover, answer)
        return case, _apply(case, cover, confirmed=bool(answer))

    return _take_in(programme, actor, uploads, case_for)


def receive_retake(
    programme: Programme, actor: Actor, uploads: Sequence[Upload], case_id: str
) -> Receipt:
    """Add photographs to a case that is named, also on a later day."""

    def case_for(session: Session, _: Sequence[Upload]) -> tuple[Case, bool]:
        require(case := find_case(session, actor, case_id), Step.UPLOAD)
        if not _takes_retakes(case, programme.config):
            raise ConflictError(
                "This visit was over {days} days ago. Start a new case.",
                days=f"{programme.config.retake_days:g}",
            )
        return case, False

    return _take_in(programme, actor, uploads, case_for)


def joinable(cases: Sequence[Case], cover: Cover, config: Config) -> list[Case]:
    """Return the cases that an upload joins without being asked, earliest first."""
    since = now() - timedelta(hours=config.visit_hours)
    return [
        case
        for case in cases
        if not case.withdrawn_on
        and (
            _same_visit(case.visit, cover.visit)
            if cover.visit
            else not case.visit and case.created_at > since
        )
        # Another name under the same id may be a typing slip: two people must never be pooled.
        and same_name(case.name, cover.name)
    ]


def _take_in(
    programme: Programme,
    actor: Actor,
    uploads: Sequence[Upload],
    case_for: Callable[[Session, Sequence[Upload]], tuple[Case, bool]],
) -> Receipt:
    if not uploads:
        raise RefusalError("Add at least one photograph.")
    arrivals = {new_id(): _as_first_sent(programme, actor, upload) for upload in uploads}
    contents = {photograph_id: upload.content for photograph_id, upload in arrivals.items()}
    with programme.vault.storing(contents), programme.database.write() as session:
        if session.get_one(Site, actor.site_id).retired:
            raise ForbiddenError("This site has been retired, and takes no new photographs.")
        case, changed = case_for(session, list(arrivals.values()))
        # A file from an earlier visit must not clear an eye today.
        live = (each for each in cases_of(session, case.patient) if not each.withdrawn_on)
        known = {photograph.sha256 for each in live for photograph in each.photographs}
        fresh = {key: upload for key, upload in arrivals.items() if upload.sha256 not in known}
        _attach(case, fresh, programme.config)
        if fresh or changed:
            advance(session, case, Step.UPLOAD, programme.rules)
            mark_copies(session, {upload.sha256 for upload in fresh.values()}, programme.rules)
        record(session, actor, "uploaded" if fresh else "repeated an upload", case.id)
    return Receipt(screen_photographs(programme, case) or case, len(arrivals) - len(fresh))


def _as_first_sent(programme: Programme, actor: Actor, upload: Upload) -> Upload:
    """Give a DICOM instance that comes again in another transfer syntax its first checksum."""
    if not upload.instance:
        return upload
    query = (
        select(Photograph).join(Case).join(Patient).where(Photograph.instance == upload.instance)
    )
    query = query.where(
        Patient.site_id == actor.site_id, Patient.key == id_key(upload.tags.patient)
    )
    with programme.database.read() as session:
        first = session.scalar(query.limit(1))
    # A faulty camera may give two pictures one UID, and the second could show disease.
    if first and first.sha256 != upload.sha256 and same_pixels(programme, first, upload):
        return replace(upload, sha256=first.sha256)
    return upload


def _repeated(case: Case, cover: Cover) -> Case:
    if cover.visit and not _same_visit(cover.visit, case.visit or case.day.isoformat()):
        raise ConflictError(
            "These files are already filed under this patient's visit of {day}, so they say "
            "nothing about another visit. Nothing was stored.",
            day=case.visit or case.day,
        )
    if not same_name(case.patient_name, cover.name):
        raise ConflictError(
            "These files are already filed under the name {name}. If that is wrong, correct it on "
            "the case's page. Nothing was stored.",
            name=case.patient_name,
        )
    # It would lower what clearing takes, for photographs that may be someone else's.
    if cover.only_eye and not case.only_eye and any(p.shared for p in case.photographs):
        raise ConflictError(
            "These files are also filed under another patient. Settle whose they are before "
            "recording that this patient has one eye. Nothing was stored."
        )
    return case


def _case_of_visit(
    programme: Programme,
    session: Session,
    patient: Patient,
    cases: Sequence[Case],
    cover: Cover,
    answer: str | None,
) -> Case:
    config = programme.config
    case = next(reversed(joined := joinable(cases, cover, config)), None)
    if answer is not None:
        offered = [
            each
            for each in cases
            if each in joined
            or (same_name(each.name, cover.name) and _awaits_photographs(each, config))
        ]
        other_name = "" if same_name(patient.name, cover.name) else cover.name
        if offered or other_name:
            case = chosen_case(programme.words, patient, offered, answer, other_name)
    if case is None:
        case = new_case(session, patient, config)
        case.visit, case.stated_day = cover.visit, stated_day(cover.visit)
        if case.day + timedelta(days=config.retake_days) >= today():  # not an old visit sent late
            patient.appointment, patient.left_because = None, ""
    return case


def _apply(case: Case, cover: Cover, *, confirmed: bool) -> bool:
    """Add what the sender said to the case, and tell whether any of it was new."""
    before = case.name, case.visit, case.only_eye
    only_eye = parse_eye(cover.only_eye)
    if only_eye and case.only_eye not in (None, only_eye):
        raise ConflictError(
            "This case records the other eye as the patient's only one. Correct that on the "
            "case's page. Nothing was stored."
        )
    if cover.name and not case.name:
        case.contradicts_register |= not (confirmed or same_name(case.patient.name, cover.name))
    case.name, case.visit = case.name or cover.name, case.visit or cover.visit
    case.patient.name = case.patient.name or cover.name
    case.corrected |= bool(case.readings and only_eye and not case.only_eye)
    case.only_eye = case.only_eye or only_eye
    concerned = add_concerns(case, symptoms=cover.symptoms, note=cover.note)
    return concerned or before != (case.name, case.visit, case.only_eye)


def _attach(case: Case, uploads: dict[str, Upload], config: Config) -> None:
    if len(case.photographs) + len(uploads) > config.max_photographs:
        raise TooLargeError(
            "A case holds at most {count} photographs.", count=config.max_photographs
        )
    patient = case.patient
    registered = Identity(
        name=case.patient_name, birth_date=str(patient.birth_date or ""), sex=patient.sex
    )
    first = max((photograph.position + 1 for photograph in case.all_photographs), default=0)
    for position, (photograph_id, upload) in enumerate(uploads.items(), start=first):
        if id_key(tidied(upload.tags.patient)) not in ("", patient.key):
            raise ConflictError(
                "The DICOM tags of {file} name patient {tagged}, not {id}. Nothing was stored.",
                file=upload.name,
                tagged=repr(upload.tags.patient),
                id=repr(patient.identifier),
            )
        case.patient_confirmed = False
        case.contradicts_register |= different_people(registered, upload.tags)
        case.all_photographs.append(
            Photograph(
                id=photograph_id,
                position=position,
                upload=first,
                name=upload.name,
                sha256=upload.sha256,
                picture=upload.sha256,
                instance=upload.instance,
                taken_at=upload.taken_at,
                eye=upload.eye or upload.tags.eye,
                field=tidied(upload.field or upload.tags.field),
                person=upload.person,
                dicom=upload.dicom,
                screen_at=now() + SCREENING_TIME,
            )
        )


def _same_visit(first: str, second: str) -> bool:
    """DICOM and file names spell one date differently."""
    one_word = " " not in first + second
    return first == second or (one_word and day_in(first) == day_in(second) is not None)


def _takes_retakes(case: Case, config: Config) -> bool:
    asked = [reading.created_at for reading in case.readings if reading.decision == "retake"]
    return now() - max([case.created_at, *asked]) <= timedelta(days=config.retake_days)


def _awaits_photographs(case: Case, config: Config) -> bool:
    lacking = bool(case.eyes_wanted) and case.state in (State.UNFINISHED, State.QUEUED)
    return (lacking and _takes_retakes(case, config)) or case.day == today()
