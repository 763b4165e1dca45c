"""The clinic's report as a PDF, and the typesetting that letters share."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import typst

from retinakit.errors import UnreadableImageError
from retinakit.service.cases.grades import heat_overruled, model_grade
from retinakit.service.programme import Programme
from retinakit.service.reporting.pictures import encoded, field_picture, with_heat
from retinakit.service.reporting.summary import local_time, summarise
from retinakit.service.storage.schema import Case, Patient, Photograph
from retinakit.service.wording import ServiceWording

_SIDE = 448
# Latin, Greek, Cyrillic, Arabic and Hebrew; then Chinese, Japanese and Korean.
_FONT_FOLDERS = {
    "matplotlib": "matplotlib/mpl-data/fonts/ttf",
    "noto-cjk-sans-jp-regular": "noto_cjk_sans_jp_regular",
}


def report_pdf(programme: Programme, case: Case) -> bytes:
    """Write a case's report."""
    words = programme.words
    visit = [(words.page["visit"], [case.visit])] if case.visit else []
    report = {
        **asdict(summarise(case, words)),
        "words": words.page,
        "id": case.id,
        "outcome": case.outcome,
        "patient": case.patient.identifier,
        "about": [
            *about_patient(words, case.patient, case),
            (words.page["site"], [case.site.name]),
            *visit,
            (words.say("Received"), [local_time(case.created_at)]),
        ],
        "pictures": [_pictures(programme, case, photograph) for photograph in case.photographs],
    }
    return typeset("report.typ", report, case.updated_at)


def about_patient(
    words: ServiceWording, patient: Patient, case: Case | None
) -> list[tuple[str, list[str]]]:
    """Return the labelled lines that say whom a document is about."""
    rows = {
        words.page["patient"]: patient.identifier,
        words.say("Name"): case.patient_name if case else patient.name,
        words.say("Birth date"): patient.birth_date,
    }
    return [(label, [str(value)]) for label, value in rows.items() if value]


def typeset(template: str, content: Mapping[str, object], made: datetime) -> bytes:
    """Run a Typst template. Its content goes in as JSON, so no name or note can become markup."""
    return typst.compile(
        Path(__file__).with_name(template),
        font_paths=_fonts(),
        sys_inputs={"content": json.dumps(content)},
        timestamp=int(made.replace(tzinfo=UTC).timestamp()),
    )


def _pictures(programme: Programme, case: Case, photograph: Photograph) -> list[list[int]]:
    """JPEG files as lists of bytes: the photograph, and its heatmap if that explains a finding."""
    try:
        plain = field_picture(programme, photograph.id, _SIDE)
    except UnreadableImageError:
        return []
    grade = model_grade(photograph)
    explains = grade and grade.referable and not heat_overruled(case, photograph)
    pictures = plain, with_heat(plain, photograph) if explains else None
    return [list(encoded(picture, "JPEG")) for picture in pictures if picture is not None]


@cache
def _fonts() -> typst.Fonts:
    """The system's fonts fill in for other scripts."""
    folders = [str(distribution(name).locate_file(path)) for name, path in _FONT_FOLDERS.items()]
    return typst.Fonts(font_paths=folders)
