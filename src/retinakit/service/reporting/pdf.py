"""The clinic's report as a PDF, typeset by Typst from report.typ."""

import json
from dataclasses import asdict
from datetime import UTC
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import typst

from retinakit.errors import UnreadableImageError
from retinakit.service.programme import Programme
from retinakit.service.reporting.pictures import encoded, field_picture, with_heat
from retinakit.service.reporting.summary import local_time, summarise
from retinakit.service.storage.schema import Case, Photograph

_TEMPLATE = Path(__file__).with_name("report.typ")
_SIDE = 448
# Latin, Greek, Cyrillic, Arabic and Hebrew; then Chinese, Japanese and Korean.
_FONT_FOLDERS = {
    "matplotlib": "matplotlib/mpl-data/fonts/ttf",
    "noto-cjk-sans-jp-regular": "noto_cjk_sans_jp_regular",
}


def report_pdf(programme: Programme, case: Case) -> bytes:
    """Everything reaches the template as JSON, so no name or note can become markup."""
    report = {
        **asdict(summarise(case, programme.words)),
        "words": programme.words.page,
        "id": case.id,
        "outcome": case.outcome,
        "patient": case.patient.identifier,
        "name": case.name,
        "site": case.site.name,
        "received": local_time(case.created_at),
        "visit": case.visit,
        "clinic_note": case.note,
        "pictures": [_pictures(programme, photograph) for photograph in case.photographs],
    }
    return typst.compile(
        _TEMPLATE,
        font_paths=_fonts(),
        sys_inputs={"report": json.dumps(report)},
        timestamp=int(case.updated_at.replace(tzinfo=UTC).timestamp()),
    )


def _pictures(programme: Programme, photograph: Photograph) -> list[list[int]]:
    """JPEG files as lists of bytes: the photograph, then the same under its heatmap."""
    try:
        plain = field_picture(programme, photograph.id, _SIDE)
    except UnreadableImageError:
        return []
    return [
        list(encoded(p, "JPEG")) for p in (plain, with_heat(plain, photograph)) if p is not None
    ]


@cache
def _fonts() -> typst.Fonts:
    """The system's fonts fill in for other scripts."""
    folders = [str(distribution(name).locate_file(path)) for name, path in _FONT_FOLDERS.items()]
    return typst.Fonts(font_paths=folders)
