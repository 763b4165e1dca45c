"""The screening report: a list of visits, then a page for each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PureWindowsPath
from typing import TypedDict

from retinakit.clinical.triage import Outcome
from retinakit.imaging.crop import resized
from retinakit.models.card import Card
from retinakit.reports.pages import data_uri, write_page
from retinakit.reports.screening.heatmap import heat_layer
from retinakit.reports.screening.summary import camera_warnings, summarise
from retinakit.reports.screening.wording import Wording
from retinakit.screening.result import Result
from retinakit.screening.visits import Visit

FIRST_PART, LATER_PARTS = "report.html", "report-parts"

_PHOTOGRAPHS_PER_PART = 2000  # a file that a laptop's browser still opens quickly
_PICTURE_SIDE = 384
_HEAT_SIDE = 64  # the browser enlarges it smoothly
_MOST_DETAILS = 12  # on a visit's sheet; the workbook has all


class Pictures(TypedDict):
    """A photograph and its heatmap as data URIs, and its optic disc."""

    photograph: str
    heat: str | None
    disc: str
    """The points of an SVG polygon."""


@dataclass(frozen=True)
class _Part:
    file: str
    visits: Sequence[Visit]
    counts: dict[Outcome, int]


def pictures_of(result: Result) -> Pictures | None:
    """The pictures that the report shows of a result, if it has any."""
    if result.picture is None:
        return None
    outline = result.disc.in_picture.ravel().tolist() if result.disc else []
    return Pictures(
        photograph=data_uri(resized(result.picture, _PICTURE_SIDE)),
        heat=None if result.heat is None else data_uri(heat_layer(result.heat, _HEAT_SIDE)),
        disc=" ".join(f"{100 * value:.1f}" for value in outline),
    )


def write_report(
    folder: Path,
    visits: Sequence[Visit],
    pictures: Callable[[Result], Pictures | None],
    *,
    words: Wording,
    card: Card,
) -> None:
    """Write report.html and its later parts. `pictures` are asked for one at a time."""
    parts, warnings = _parts_of(visits), camera_warnings(visits, words)
    for number, part in enumerate(parts, 1):
        context = {
            "parts": parts,
            "this_part": part,
            "numbering": f" ({number}/{len(parts)})" if len(parts) > 1 else "",
            "root": "../" if number > 1 else "",
            "summaries": [summarise(visit, words) for visit in part.visits],
            "warnings": warnings,
            "today": date.today(),
            "most_details": _MOST_DETAILS,
            "file_name": lambda path: PureWindowsPath(path).name,
            "pictures_of": pictures,
            "little_evidence": card.little_evidence,
            "words": words,
            "model": f"{card.name} ({card.fingerprint})",
        }
        (folder / part.file).parent.mkdir(exist_ok=True)
        write_page(folder / part.file, "screening.html", context)


def _parts_of(visits: Sequence[Visit]) -> list[_Part]:
    """Divide the visits among files, in the order given."""
    groups: list[list[Visit]] = []
    room = 0
    for visit in visits:
        if len(visit.results) > room:
            groups.append([])
            room = _PHOTOGRAPHS_PER_PART
        groups[-1].append(visit)
        room -= len(visit.results)
    parts = []
    for number, group in enumerate(groups, 1):
        counts = Counter(visit.triage.outcome for visit in group)
        file = f"{LATER_PARTS}/{number}.html" if number > 1 else FIRST_PART
        parts.append(_Part(file, group, {outcome: counts[outcome] for outcome in Outcome}))
    return parts
