"""The audit's page: what was found, with the pairs side by side."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import isnan, nan
from pathlib import Path

import numpy as np
from PIL import Image

from retinakit.datasets.audit import Audit
from retinakit.datasets.splits import Leak
from retinakit.imaging.copies import Pair
from retinakit.imaging.decode import decode
from retinakit.imaging.oct import picture_of
from retinakit.reports.pages import data_uri, write_page

_PAIRS_SHOWN = 100
_THUMBNAIL = 224


def write_audit_report(path: Path, audit: Audit, method: str) -> None:
    """Write the page of conflicts, leaks and copies."""
    table, copies = audit.listing.table, audit.copies
    described = [name for name in (*audit.labels, "split", "patient", "group") if name in table]

    @cache
    def figure(place: int) -> dict[str, object]:
        row = table.iloc[place]
        return {
            "name": row["image"],
            "facts": [(name, row[name]) for name in dict.fromkeys(described) if row[name]],
            "picture": "" if place in copies.unreadable else _thumbnail(audit.listing.paths[place]),
        }

    def shown(pairs: Sequence[Pair]) -> Iterator[dict[str, object]]:
        for pair in pairs[:_PAIRS_SHOWN]:
            same = copies.groups[pair.first] == copies.groups[pair.second]
            link = "Copies" if same else "One patient or group"
            yield {
                "figures": [figure(pair.first), figure(pair.second)],
                "link": link if isnan(pair.similarity) else f"Similarity {pair.similarity:.2f}",
            }

    sections = {
        "conflicts": audit.conflicts,
        "leaks": [_across(leak, audit) for leak in audit.leaks],
        "copies": sorted(copies.pairs, key=lambda pair: pair.similarity),
    }
    context = {
        "source": audit.listing.source.resolve().name,
        "method": method,
        "audit": audit,
        "images": len(table),
        "groups": len(np.unique(audit.listing.groups)),
        "has_splits": "split" in table,
        "has_patients": "patient" in table,
        "limit": _PAIRS_SHOWN,
        "pairs": {name: shown(pairs) for name, pairs in sections.items()},
        "unreadable": [(table["image"].iloc[at], why) for at, why in copies.unreadable.items()],
    }
    write_page(path, "audit.html", context)


def _across(leak: Leak, audit: Audit) -> Pair:
    """Two of its rows in different splits: copies, if it has such."""
    first_of_set: dict[int, tuple[int, str]] = {}
    for row, split in zip(leak.rows, leak.splits, strict=True):
        first, its_split = first_of_set.setdefault(audit.copies.groups[row], (row, split))
        if its_split != split:
            return Pair(first, row, nan)
    other = next(place for place, split in enumerate(leak.splits) if split != leak.splits[0])
    return Pair(leak.rows[0], leak.rows[other], nan)


def _thumbnail(path: Path) -> str:
    image = Image.fromarray(decode(picture_of(path), min_side=_THUMBNAIL).rgb)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    return data_uri(np.asarray(image))
