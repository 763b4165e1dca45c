"""The screening report: a list of visits, then a page for each."""

import json
import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from retinakit.clinical.triage import Outcome
from retinakit.imaging.preprocess import resized
from retinakit.models.card import Card
from retinakit.reports.heatmap import heat_layer
from retinakit.reports.pages import data_uri, write_page
from retinakit.reports.wording import Wording
from retinakit.screening.result import Result
from retinakit.screening.visits import Visit

_PICTURE_SIDE = 384
_HEAT_SIDE = 64  # the browser enlarges it smoothly


class ScreeningReport:
    """Pictures wait on disk until the order of visits is known, so memory stays flat."""

    def __init__(self, wording: Wording, card: Card) -> None:
        self._wording, self._card = wording, card
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115  closed by `close`
        self._offsets: dict[str, int] = {}
        self._lock = threading.Lock()

    def add_pictures(self, result: Result) -> None:
        """Safe to call from several threads."""
        if result.picture is None:
            return
        heat = None if result.heat is None else data_uri(heat_layer(result.heat, _HEAT_SIDE))
        photograph = data_uri(resized(result.picture, _PICTURE_SIDE))
        outline = result.disc.in_picture.ravel().tolist() if result.disc else []
        disc = " ".join(f"{100 * value:.1f}" for value in outline)
        line = json.dumps({"photograph": photograph, "heat": heat, "disc": disc}) + "\n"
        with self._lock:
            self._offsets[result.image] = self._spool.tell()
            self._spool.write(line.encode())

    def write(self, path: Path, visits: Sequence[Visit]) -> None:
        counts = Counter(visit.triage.outcome for visit in visits)
        context = {
            "visits": visits,
            "counts": {outcome: counts[outcome] for outcome in Outcome},
            "pictures_of": self._pictures_of,
            "little_evidence": self._card.little_evidence,
            "words": self._wording,
            "model": f"{self._card.name} ({self._card.fingerprint})",
        }
        write_page(path, "screening.html", context)

    def close(self) -> None:
        self._spool.close()

    def _pictures_of(self, result: Result) -> object:
        if result.image not in self._offsets:
            return None
        self._spool.seek(self._offsets[result.image])
        return json.loads(self._spool.readline())
