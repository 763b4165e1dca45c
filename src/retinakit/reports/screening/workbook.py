"""patients.xlsx: the list of visits in the clinic's words, for a spreadsheet."""

from collections.abc import Sequence
from pathlib import Path

from retinakit.reports.screening.summary import EYES, VisitSummary, summarise
from retinakit.reports.screening.wording import Wording
from retinakit.screening.visits import Visit
from retinakit.tables.xlsx import write_xlsx

WORKBOOK = "patients.xlsx"


def write_workbook(folder: Path, visits: Sequence[Visit], words: Wording) -> None:
    """One row a visit, in the order given."""
    page = words.page
    details = dict.fromkeys(name for visit in visits for name in summarise(visit, words).details)

    def row(summary: VisitSummary) -> list[object]:
        eyes = {eye.eye: eye.headline for eye in summary.eyes}
        return [
            *(summary.visit.identity.patient, summary.verdict, summary.visit.due),
            *(eyes.get(eye, "") for eye in (*EYES, None)),
            *(summary.details.get(name, "") for name in details),
            *(summary.advice.action, summary.advice.deadline, " ".join(summary.holds)),
            "; ".join(result.image for result in summary.visit.results),
        ]

    header = [
        *(page["patient"], page["outcome"], page["due"]),
        *(*(words.eyes[eye] for eye in EYES), page["unknown_eye"]),
        *details,
        *(page["what_to_do"], page["by_when"], page["check"], page["files"]),
    ]
    write_xlsx(folder / WORKBOOK, header, (row(summarise(visit, words)) for visit in visits))
