"""States, due dates, corrections, the register and watched folders.

The columns that the rules derive are left empty, and `assess_migrated` fills them.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _text(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.String(), nullable=False, server_default="") for name in names]


def _flags(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(n, sa.Boolean(), nullable=False, server_default=sa.false()) for n in names]


def _optional(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=True) for name in names]


def upgrade() -> None:
    json = sa.JSON(none_as_null=True)
    columns = {
        "sites": [
            *_text("letterhead", "folder", "pattern", "folder_fault"),
            *_flags("retired", "pacs_tls"),
        ],
        "logins": _optional(json, "searches"),
        "events": _text("reason", "change"),
        "patients": [
            *_text("key", "near_key", "search", "name", "sex", "contact", "doctor", "left_because"),
            *_flags("registered"),
            *_optional(sa.Date(), "birth_date", "first_due", "recall_on", "appointment"),
        ],
        "cases": [
            *_text("state", "symptoms", "referral", "referral_note"),
            *_flags("lapsed", "corrected", "contradicts_register"),
            *_flags("disease_nearby", "patient_confirmed"),
            *_optional(sa.String(), "held_urgency"),
            *_optional(sa.Date(), "stated_day", "due", "held_due", "referral_on", "withdrawn_on"),
            *_optional(sa.DateTime(), "first_queued_at", "first_signed_at"),
            *_optional(json, "holds"),
        ],
        "photographs": [
            *_text("instance", "picture", "picture_hash"),
            *_flags("removed", "eye_confirmed", "shared"),
            *_optional(sa.DateTime(), "taken_at", "screened_at"),
            *_optional(json, "person"),
        ],
    }
    for table, added in columns.items():
        for column in added:
            op.add_column(table, column)
    op.create_table(
        "watched_files",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("site_id", sa.String(), nullable=False),
        *_text("name", "fault"),
        sa.PrimaryKeyConstraint("digest", name="pk_watched_files"),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="fk_watched_files_site_id"),
    )
    for name in ("queue_rank_queued_at", "site_id_queue_rank_queued_at", "outcome_created_at"):
        op.drop_index(f"ix_cases_{name}", "cases")
    for table, *indexed in (
        ("cases", "queue_rank", "due", "queued_at"),
        ("cases", "site_id", "queue_rank", "due", "queued_at"),
        ("cases", "state", "site_id"),
        ("patients", "site_id", "key"),
        ("patients", "site_id", "recall_on"),
        ("patients", "near_key"),
        ("photographs", "picture"),
        ("photographs", "instance"),
        ("photographs", "screened_at"),
    ):
        op.create_index("_".join(["ix", table, *indexed]), table, indexed)

    op.execute("UPDATE photographs SET picture = sha256")
    # A signature now ends an escalation, and a visit that merely ran out of time is no longer one.
    op.execute("UPDATE cases SET escalation = NULL WHERE signed_at IS NOT NULL")
    op.execute("UPDATE cases SET lapsed = TRUE, escalation = NULL WHERE escalation = 'unfinished'")
    op.execute("UPDATE cases SET held_urgency = urgency WHERE outcome = 'refer' AND NOT lapsed")
    op.execute(
        "UPDATE cases SET first_signed_at ="
        " (SELECT min(created_at) FROM readings WHERE case_id = cases.id AND signed)"
    )
    # A case that was reopened had its first time in the queue overwritten.
    op.execute(
        "UPDATE cases SET first_queued_at ="
        " CASE WHEN queued_at > first_signed_at THEN created_at ELSE queued_at END"
    )
