"""The tables. Any change here needs a migration; times are UTC, and ids say nothing."""

import uuid
from datetime import UTC, date, datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import JSON, ForeignKey, Index, MetaData, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def now() -> datetime:
    """Return the time as it is stored: UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def local(moment: datetime) -> datetime:
    """Return a stored time in the server's zone."""
    return moment.replace(tzinfo=UTC).astimezone()


def today() -> date:
    """Return the date in the server's zone, which due dates are in."""
    return local(now()).date()


def new_id() -> str:
    """Return a random id."""
    return uuid.uuid4().hex


Id = Annotated[str, mapped_column(primary_key=True, default=new_id)]
Created = Annotated[datetime, mapped_column(default=now)]
Text = Annotated[str, mapped_column(default="")]
Count = Annotated[int, mapped_column(default=0)]
Flag = Annotated[bool, mapped_column(default=False)]
Codes = Annotated[list[str], mapped_column(JSON, default=list)]
SiteId = Annotated[str, mapped_column(ForeignKey("sites.id"))]
UserId = Annotated[str, mapped_column(ForeignKey("users.id"))]
CaseId = Annotated[str, mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), index=True)]


class Base(DeclarativeBase):
    """The base of every table."""

    # Named, so that a later migration can find a constraint on SQLite too.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {dict[str, Any]: JSON(none_as_null=True)}


class Site(Base):
    """A clinic."""

    __tablename__ = "sites"
    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    retired: Mapped[Flag]
    """It takes no new photographs."""
    letterhead: Mapped[Text]
    folder: Mapped[Text]
    """A folder on the server that is watched for photographs."""
    pattern: Mapped[Text]
    folder_fault: Mapped[Text]
    pacs_tls: Mapped[Flag]
    pacs_title: Mapped[Text]
    pacs_host: Mapped[Text]
    pacs_port: Mapped[Count]
    pacs_fault: Mapped[Text]
    """Why the last delivery failed; empty once one has succeeded."""
    tokens: Mapped[list["Token"]] = relationship(order_by="Token.created_at")
    callers: Mapped[list["Caller"]] = relationship(order_by="Caller.title")


class WatchedFile(Base):
    """A file of a watched folder that has been dealt with."""

    __tablename__ = "watched_files"
    digest: Mapped[str] = mapped_column(primary_key=True)
    """Of its site, path, size and time, since a path may name a patient."""
    site_id: Mapped[SiteId]
    name: Mapped[Text]
    """Kept only with a fault, for the operator."""
    fault: Mapped[Text]


class Token(Base):
    """A key to the HTTP API, for one site."""

    __tablename__ = "tokens"
    id: Mapped[Id]
    site_id: Mapped[SiteId]
    label: Mapped[Text]
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[Created]
    revoked_at: Mapped[datetime | None]


class Caller(Base):
    """A DICOM sender. Cameras of one make share a title, so the address tells them apart."""

    __tablename__ = "callers"
    __table_args__ = (UniqueConstraint("title", "address"),)
    id: Mapped[Id]
    site_id: Mapped[SiteId]
    title: Mapped[str]
    address: Mapped[str]


class User(Base):
    """A person's account."""

    __tablename__ = "users"
    id: Mapped[Id]
    login: Mapped[str] = mapped_column(unique=True)
    full_name: Mapped[str]
    role: Mapped[str]
    site_id: Mapped[SiteId | None]
    password_hash: Mapped[str]
    disabled: Mapped[Flag]
    site: Mapped[Site | None] = relationship(lazy="joined")


class Login(Base):
    """A session in a browser."""

    __tablename__ = "logins"
    digest: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[UserId]
    created_at: Mapped[Created]
    seen_at: Mapped[Created]
    searches: Mapped[dict[str, Any] | None]
    """The latest search texts by random key, so that no URL names a patient."""
    user: Mapped[User] = relationship(lazy="joined")


class LoginAttempt(Base):
    """A login that failed or is being checked."""

    __tablename__ = "login_attempts"
    id: Mapped[Id]
    login_digest: Mapped[str]
    address: Mapped[str]
    at: Mapped[Created]


class Event(Base):
    """The audit trail. It names cases and patients by random id only, so it outlives erasure."""

    __tablename__ = "events"
    id: Mapped[Id]
    at: Mapped[Created] = mapped_column(index=True)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[Text] = mapped_column(index=True)
    reason: Mapped[Text]
    """Why a correction was made. Erasure empties this and `change`."""
    change: Mapped[Text]
    """The old and the new value, which only the case's own page shows."""


class Model(Base):
    """A screening model that the programme can use."""

    __tablename__ = "models"
    id: Mapped[str] = mapped_column(primary_key=True)
    """The card's fingerprint, or `bundled`."""
    name: Mapped[str]
    active: Mapped[Flag]
    comparison: Mapped[dict[str, Any] | None]


class Patient(Base):
    """A person in a site's register."""

    __tablename__ = "patients"
    __table_args__ = (
        UniqueConstraint("site_id", "identifier"),
        Index(None, "site_id", "key"),
        Index(None, "site_id", "recall_on"),
    )
    id: Mapped[Id]
    site_id: Mapped[SiteId]
    identifier: Mapped[str]
    split: Mapped[str]
    """Drawn once, so that no export trains on a patient whom another one held out."""
    registered: Mapped[Flag]
    """Entered or imported by the clinic, and not merely named in an upload."""
    name: Mapped[Text]
    birth_date: Mapped[date | None]
    sex: Mapped[Text]
    """`F`, `M`, `O` or empty, as in DICOM."""
    contact: Mapped[Text]
    doctor: Mapped[Text]
    first_due: Mapped[date | None]
    """When they are due until they have had a visit here."""
    appointment: Mapped[date | None]
    """A visit clears it, so one in the past was missed."""
    left_because: Mapped[Text]
    """Why they are no longer recalled."""

    # Derived by `update_patient`, and kept for the lists.
    key: Mapped[Text]
    near_key: Mapped[Text] = mapped_column(index=True)
    """The id without punctuation, accents or leading zeros."""
    search: Mapped[Text]
    recall_on: Mapped[date | None]
    """Empty while their latest visit is still open."""

    site: Mapped[Site] = relationship(lazy="joined", innerjoin=True)


class Case(Base):
    """One visit of one patient."""

    __tablename__ = "cases"
    __table_args__ = (
        Index(None, "queue_rank", "due", "queued_at"),
        Index(None, "site_id", "queue_rank", "due", "queued_at"),
        Index(None, "site_id", "updated_at"),
        Index(None, "site_id", "unseen"),
        Index(None, "state", "site_id"),
    )
    id: Mapped[Id]
    site_id: Mapped[SiteId]
    patient_id: Mapped[str] = mapped_column(
        ForeignKey("patients.id", ondelete="CASCADE"), index=True
    )
    name: Mapped[Text]
    visit: Mapped[Text]
    stated_day: Mapped[date | None]
    """The visit's date, if the photographs or the sender gave one."""
    only_eye: Mapped[str | None]
    symptoms: Mapped[Text]
    note: Mapped[Text]
    created_at: Mapped[Created]
    sampled: Mapped[Flag]
    """Drawn at the start: if the model clears this case, a specialist reads it anyway."""
    escalation: Mapped[str | None]
    """Why it goes to a specialist whatever the model says. A signature ends it."""
    lapsed: Mapped[Flag]
    """The photographs that it lacks did not come in time."""
    corrected: Mapped[Flag]
    """A correction changed the evidence, and a specialist must look again."""
    contradicts_register: Mapped[Flag]
    """It came with another name, birth date or sex than the patient's, and nobody has confirmed."""
    disease_nearby: Mapped[Flag]
    """A case of the same day shows disease, under an id that nearly matches."""
    patient_confirmed: Mapped[Flag]
    """A person has checked whose photographs these are, since the last of them came."""
    second_asked_by: Mapped[UserId | None]
    claimed_by: Mapped[UserId | None] = mapped_column(index=True)
    claimed_at: Mapped[datetime | None]
    unseen: Mapped[Flag]
    """A specialist's answer that the clinic has not opened yet."""
    referral: Mapped[Text]
    """What became of a referral: `seen`, `missed`, `declined` or empty."""
    referral_on: Mapped[date | None]
    referral_note: Mapped[Text]
    withdrawn_on: Mapped[date | None]

    # Derived by `advance`, and kept for the lists.
    state: Mapped[Text]
    version: Mapped[Count]
    updated_at: Mapped[Created]
    outcome: Mapped[str] = mapped_column(default="pending")
    model_outcome: Mapped[str] = mapped_column(default="pending")
    urgency: Mapped[str | None]
    due: Mapped[date | None]
    held_urgency: Mapped[str | None]
    """The gravest referral so far, which only a signature can make milder."""
    held_due: Mapped[date | None]
    findings: Mapped[Codes]
    eyes_wanted: Mapped[Codes]
    holds: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    """Why photographs that were graded do not clear the patient."""
    queue_reason: Mapped[str | None]
    queue_rank: Mapped[int | None]
    queued_at: Mapped[datetime | None]
    signed_at: Mapped[datetime | None]
    first_queued_at: Mapped[datetime | None]
    first_signed_at: Mapped[datetime | None]
    deliver_at: Mapped[datetime | None] = mapped_column(index=True)
    """When to try the PACS next; empty once it has this version."""
    delivery_attempts: Mapped[Count]

    site: Mapped[Site] = relationship(lazy="joined", innerjoin=True)
    patient: Mapped[Patient] = relationship(lazy="joined", innerjoin=True)
    all_photographs: Mapped[list["Photograph"]] = relationship(
        lazy="selectin", order_by="Photograph.position"
    )
    readings: Mapped[list["Reading"]] = relationship(lazy="selectin", order_by="Reading.position")

    @property
    def photographs(self) -> list["Photograph"]:
        """Those that have not been removed."""
        return [photograph for photograph in self.all_photographs if not photograph.removed]

    @property
    def day(self) -> date:
        """The date of the visit."""
        return self.stated_day or local(self.created_at).date()

    @property
    def patient_name(self) -> str:
        """The name given with the photographs, or else the register's."""
        return self.name or self.patient.name


class Photograph(Base):
    """One file of a case."""

    __tablename__ = "photographs"
    id: Mapped[Id]
    case_id: Mapped[CaseId]
    position: Mapped[int]
    upload: Mapped[int]
    """Shared by the photographs of a case that arrived together."""
    name: Mapped[str]
    sha256: Mapped[str]
    picture: Mapped[Text] = mapped_column(index=True)
    """Shared by copies: the checksum of the first file that showed this picture."""
    picture_hash: Mapped[Text]
    screened_at: Mapped[datetime | None] = mapped_column(index=True)
    """Set with `picture_hash`, by which later copies find this photograph."""
    instance: Mapped[Text] = mapped_column(index=True)
    """Its SOP Instance UID, which stays the same in another transfer syntax."""
    taken_at: Mapped[datetime | None]
    eye: Mapped[str | None]
    eye_confirmed: Mapped[Flag]
    """A person has looked at it and set its eye."""
    field: Mapped[Text]
    person: Mapped[dict[str, Any] | None]
    """The name, birth date, sex, issuer and day in its tags, until a person corrects them."""
    shared: Mapped[Flag]
    """It is also filed under another patient, or under an earlier visit."""
    removed: Mapped[Flag]
    """It no longer counts, but is kept so that it can be put back."""
    dicom: Mapped[dict[str, Any] | None]
    """If it came by C-STORE: the tags that results must repeat."""
    screen_at: Mapped[datetime | None] = mapped_column(index=True)
    """When to give up on whoever is screening it; empty once it has a result."""
    screen_attempts: Mapped[Count]
    result: Mapped[dict[str, Any] | None]
    """`Result.record()`, with `heat`, `disc`, `model` and `model_name`."""


class Reading(Base):
    """One specialist's opinion. It is never changed: a correction is another reading."""

    __tablename__ = "readings"
    id: Mapped[Id]
    case_id: Mapped[CaseId]
    position: Mapped[int]
    reader_id: Mapped[UserId]
    created_at: Mapped[Created]
    marks: Mapped[dict[str, Any]]
    """By photograph, its codes: condition ids, `other` or `ungradable`."""
    decision: Mapped[Text]
    note: Mapped[Text]
    signed: Mapped[bool]
    outcome: Mapped[str]
    urgency: Mapped[str | None]
    reader: Mapped[User] = relationship(lazy="joined")
