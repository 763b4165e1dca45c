"""The page that shows each measure's distribution, and the least typical photographs' masks."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from retinakit.measuring import columns
from retinakit.reports.measuring.overlay import COLOURS
from retinakit.reports.pages import write_page

REPORT = "report.html"

_GROUPS = {
    "Disc and cup": columns.DISC,
    "Vessels": columns.VESSELS,
    "Calibres": columns.CALIBRES,
    "Lesions": columns.LESION,
}
# In disc diameters, which compare across cameras.
_COLUMN = {x: columns.column(x, "px" if x == "disc_diameter" else "dd") for x in columns.MEASURES}
_SHOWN = list(_COLUMN.values())
# Most eyes have no lesions, so any eye with some would stand out.
_RANKED = [_SHOWN.index(_COLUMN[x]) for x in _COLUMN if x not in (*columns.LESION, "disc_diameter")]
_IN_CAPTION = ("cdr_vertical", "avr", "vessel_density")
_MOST_PICTURES, _MOST_UNMEASURED, _MOST_REASONS = 200, 40, 30
_BINS = 20
_FEWEST_TO_RANK, _FAR = 10, 3.5


@dataclass(frozen=True, slots=True)
class Entry:
    """What the report needs of one row, small enough to keep for a whole archive."""

    image: str
    reasons: Sequence[str]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, image: str, reasons: Sequence[str], cells: Mapping[str, float]) -> Self:
        """From the cells that have a value."""
        return cls(image, reasons, np.array([cells.get(x, np.nan) for x in _SHOWN], np.float32))


def write_report(
    out: Path, entries: Sequence[Entry], pictures: Callable[[int], Sequence[str]]
) -> None:
    """Write report.html. `pictures` gives those of the entry at a position."""
    values = np.stack([entry.values for entry in entries])
    measured, scores = np.isfinite(values).sum(axis=1) > 0, _scores(values)
    order = np.argsort(-abs(scores).max(axis=1), kind="stable")

    def figures(places: NDArray[np.intp]) -> Iterator[dict[str, object]]:
        for place in places.tolist():
            row, far = values[place], np.argsort(-abs(scores[place]))[:3]
            usual = [x for x in map(_SHOWN.index, _IN_CAPTION) if np.isfinite(row[x])]
            yield {
                "entry": entries[place],
                "pictures": pictures(place),
                "values": [f"{_SHOWN[x]} {row[x]:.3g}" for x in usual],
                "unusual": [
                    f"{'high' if scores[place, x] > 0 else 'low'} {_SHOWN[x]} {row[x]:.4g}"
                    for x in far
                    if abs(scores[place, x]) > _FAR
                ],
            }

    def histogram(name: str) -> dict[str, object]:
        return {"name": name, **_distribution(values[:, _SHOWN.index(name)])}

    context = {
        "total": len(entries),
        "measured": int(measured.sum()),
        "reasons": Counter(x for entry in entries for x in entry.reasons).most_common(
            _MOST_REASONS
        ),
        "groups": {title: [histogram(_COLUMN[x]) for x in of] for title, of in _GROUPS.items()},
        "colours": COLOURS,
        "most_pictures": _MOST_PICTURES,
        "most_unmeasured": _MOST_UNMEASURED,
        "figures": figures(order[measured[order]][:_MOST_PICTURES]),
        "unmeasured": figures(np.flatnonzero(~measured)[:_MOST_UNMEASURED]),
    }
    write_page(out / REPORT, "measuring.html", context)


def _scores(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each value's distance from its column's median, in robust standard deviations; else 0."""
    scores = np.zeros_like(values)
    for place in _RANKED:
        known = np.isfinite(values[:, place])
        if known.sum() >= _FEWEST_TO_RANK:
            offsets = values[known, place] - np.median(values[known, place])
            if spread := 1.4826 * np.median(abs(offsets)):
                scores[known, place] = offsets / spread
    return scores


def _distribution(values: NDArray[np.float32]) -> dict[str, object]:
    known = values[np.isfinite(values)].astype(float)
    if not len(known):
        return {"count": 0}
    low, median, high = (f"{x:.4g}" for x in np.quantile(known, [0, 0.5, 1]))
    bars = np.histogram(known, _BINS)[0].tolist()
    return {"count": len(known), "bars": bars, "low": low, "median": median, "high": high}
