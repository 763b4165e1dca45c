"""Signed cases, as truth to train on and to test against."""

from collections.abc import Iterator

from sqlalchemy import select

from retinakit.service.cases.grades import UNGRADABLE
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, Photograph


def signed_cases(programme: Programme, split: str) -> Iterator[Case]:
    """Yield a split's signed cases, newest first, without holding a transaction in between."""
    query = select(Case).where(Case.signed_at.is_not(None))
    ids = query.join(Patient).where(Patient.split == split).order_by(Case.signed_at.desc())
    with programme.database.read() as session:
        case_ids = session.scalars(ids.with_only_columns(Case.id)).all()
    for case_id in case_ids:
        with programme.database.read() as session:
            case = session.scalar(query.where(Case.id == case_id))
        if case:  # unless erased or reopened meanwhile
            yield case


def graded_by_reader(case: Case) -> list[tuple[Photograph, list[str]]]:
    """List a signed case's photographs that the specialist could grade, with their codes."""
    marks = case.readings[-1].marks
    return [(p, marks[p.id]) for p in case.photographs if UNGRADABLE not in marks[p.id]]
