"""Each list as the rows of a workbook. A row maps its headings to its cells."""

import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from datetime import timedelta
from typing import Any

from retinakit.clinical.triage import Outcome
from retinakit.service.cases.assessment import Reason
from retinakit.service.register.lists import is_overdue
from retinakit.service.register.patients import SEXES
from retinakit.service.reporting.activity import SiteActivity
from retinakit.service.reporting.share import Share
from retinakit.service.reporting.summary import REASONS, headline, local_time, referral_status
from retinakit.service.storage.schema import Case, Event, Patient, Site, User
from retinakit.service.wording import ServiceWording
from retinakit.tables.xlsx import write_xlsx

Columns = Mapping[str, Callable[[Any], object]]


def workbook(kind: type, items: Iterable[object], words: ServiceWording) -> bytes:
    """Write a list of cases, patients, events, users, sites or figures as .xlsx."""
    columns, stream = _columns(words)[kind], io.BytesIO()
    write_xlsx(stream, list(columns), ([cell(item) for cell in columns.values()] for item in items))
    return stream.getvalue()


def _columns(words: ServiceWording) -> dict[type, Columns]:
    say, page = words.say, words.page
    return {
        Case: {
            say("Patient id"): lambda case: case.patient.identifier,
            say("Name"): lambda case: case.patient_name,
            say("Birth date"): lambda case: case.patient.birth_date,
            say("Contact"): lambda case: case.patient.contact,
            say("Doctor"): lambda case: case.patient.doctor,
            page["site"]: lambda case: case.site.name,
            page["visit"]: lambda case: case.day,
            page["outcome"]: lambda case: headline(case, words),
            page["findings"]: lambda case: ", ".join(words.conditions[x] for x in case.findings),
            say("Why"): lambda case: case.queue_reason and say(REASONS[Reason(case.queue_reason)]),
            say("Due"): lambda case: case.due,
            say("Overdue"): lambda case: say("Overdue") if is_overdue(case) else None,
            say("Referral"): lambda case: (
                referral_status(case, words) if case.outcome == Outcome.REFER else None
            ),
            say("Case"): lambda case: case.id,
        },
        Patient: {
            say("Patient id"): lambda patient: patient.identifier,
            say("Name"): lambda patient: patient.name,
            say("Birth date"): lambda patient: patient.birth_date,
            say("Sex"): lambda patient: say(SEXES[patient.sex]),
            say("Contact"): lambda patient: patient.contact,
            say("Doctor"): lambda patient: patient.doctor,
            say("Due"): lambda patient: patient.recall_on,
            say("Appointment"): lambda patient: patient.appointment,
            say("Left the programme"): lambda patient: patient.left_because,
        },
        Event: {
            "When": lambda event: local_time(event.at),
            "Who": lambda event: event.actor,
            "What": lambda event: event.action,
            "Subject": lambda event: event.subject,
            "Reason": lambda event: event.reason,
        },
        User: {
            "User": lambda user: user.login,
            "Full name": lambda user: user.full_name,
            "Role": lambda user: user.role,
            "Site": lambda user: user.site and user.site.name,
            "Disabled": lambda user: user.disabled,
        },
        Site: {
            "Site": lambda site: site.name,
            "Retired": lambda site: site.retired,
            "Watched folder": lambda site: site.folder,
            "Pattern": lambda site: site.pattern,
            "PACS": lambda site: site.pacs_host,
        },
        SiteActivity: {_heading(x.name, x.type): _figure(x.name) for x in fields(SiteActivity)},
    }


def _heading(name: str, kind: object) -> str:
    return name.replace("_", " ").capitalize() + " (minutes)" * (kind == timedelta | None)


def _figure(name: str) -> Callable[[SiteActivity], object]:
    def cell(activity: SiteActivity) -> object:
        value = getattr(activity, name)
        if isinstance(value, timedelta):
            return round(value.total_seconds() / 60)
        return str(value) if isinstance(value, Share) else value

    return cell
