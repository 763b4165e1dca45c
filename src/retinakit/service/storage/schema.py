"""The tables. Any change here needs a migration; times are UTC, and ids say nothing."""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import JSON, ForeignKey, Index, MetaData, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def new_id() -> str:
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
    __tablename__ = "sites"
    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    pacs_title: Mapped[Text]
    pacs_host: Mapped[Text]
    pacs_port: Mapped[Count]
    pacs_fault: Mapped[Text]
    """Why the last delivery failed; empty once one has succeeded."""
    tokens: Mapped[list["Token"]] = relationship(order_by="Token.created_at")
    callers: Mapped[list["Caller"]] = relationship(order_by="Caller.title")


class Token(Base):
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
    __tablename__ = "logins"
    digest: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[UserId]
    created_at: Mapped[Created]
    seen_at: Mapped[Created]
    user: Mapped[User] = relationship(lazy="joined")


class LoginAttempt(Base):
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


class Model(Base):
    __tablename__ = "models"
    id: Mapped[str] = mapped_column(primary_key=True)
    """The card's fingerprint, or `bundled`."""
    name: Mapped[str]
    active: Mapped[Flag]
    comparison: Mapped[dict[str, Any] | None]


class Patient(Base):
    __tablename__ = "patients"
    __table_args__ = (UniqueConstraint("site_id", "identifier"),)
    id: Mapped[Id]
    site_id: Mapped[SiteId]
    identifier: Mapped[str]
    split: Mapped[str]
    """Drawn once, so that no export trains on a patient whom another one held out."""


class Case(Base):
    """One visit of one patient."""

    __tablename__ = "cases"
    __table_args__ = (
        Index(None, "queue_rank", "queued_at"),
        Index(None, "site_id", "queue_rank", "queued_at"),
        Index(None, "site_id", "updated_at"),
        Index(None, "site_id", "unseen"),
        Index(None, "outcome", "created_at"),
    )
    id: Mapped[Id]
    site_id: Mapped[SiteId]
    patient_id: Mapped[str] = mapped_column(
        ForeignKey("patients.id", ondelete="CASCADE"), index=True
    )
    name: Mapped[Text]
    visit: Mapped[Text]
    only_eye: Mapped[str | None]
    note: Mapped[Text]
    created_at: Mapped[Created]
    sampled: Mapped[Flag]
    """Drawn at the start: if the model clears this case, a specialist reads it anyway."""
    escalation: Mapped[str | None]
    """Why it goes to a specialist whatever the model says."""
    second_asked_by: Mapped[UserId | None]
    claimed_by: Mapped[UserId | None] = mapped_column(index=True)
    claimed_at: Mapped[datetime | None]
    unseen: Mapped[Flag]
    """A specialist's answer that the clinic has not opened yet."""

    # Derived from the photographs and readings by `reassess`, and kept for the lists.
    version: Mapped[Count]
    updated_at: Mapped[Created]
    outcome: Mapped[str] = mapped_column(default="pending")
    model_outcome: Mapped[str] = mapped_column(default="pending")
    urgency: Mapped[str | None]
    findings: Mapped[Codes]
    eyes_wanted: Mapped[Codes]
    queue_reason: Mapped[str | None]
    queue_rank: Mapped[int | None]
    queued_at: Mapped[datetime | None]
    signed_at: Mapped[datetime | None]
    deliver_at: Mapped[datetime | None] = mapped_column(index=True)
    """When to try the PACS next; empty once it has this version."""
    delivery_attempts: Mapped[Count]

    site: Mapped[Site] = relationship(lazy="joined", innerjoin=True)
    patient: Mapped[Patient] = relationship(lazy="joined", innerjoin=True)
    photographs: Mapped[list["Photograph"]] = relationship(
        lazy="selectin", order_by="Photograph.position"
    )
    readings: Mapped[list["Reading"]] = relationship(lazy="selectin", order_by="Reading.position")


class Photograph(Base):
    __tablename__ = "photographs"
    id: Mapped[Id]
    case_id: Mapped[CaseId]
    position: Mapped[int]
    upload: Mapped[int]
    """Shared by the photographs of a case that arrived together."""
    name: Mapped[str]
    sha256: Mapped[str]
    eye: Mapped[str | None]
    field: Mapped[Text]
    dicom: Mapped[dict[str, Any] | None]
    """If it came by C-STORE: the tags that results must repeat."""
    screen_at: Mapped[datetime | None] = mapped_column(index=True)
    """When to give up on whoever is screening it; empty once it has a result."""
    screen_attempts: Mapped[Count]
    result: Mapped[dict[str, Any] | None]
    """`row` (as in results.csv), `notes`, `heat`, `disc`, `model` and `model_name`."""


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
