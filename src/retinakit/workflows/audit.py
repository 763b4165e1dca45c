"""`retinakit audit`: copies, conflicting labels and leaks in a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from retinakit.datasets.audit import Audit, audit_listing
from retinakit.datasets.listing import label_columns, read_listing
from retinakit.datasets.splits import describe_leaks
from retinakit.files import StrPath
from retinakit.imaging.copies import CopyMethod, find_copies
from retinakit.reports.audit import write_audit_report
from retinakit.runs.output import Output
from retinakit.tables.source import SourceLike, as_source
from retinakit.tables.spreadsheet import write_frame

_OUTPUTS = ("groups.csv", "pairs.csv", "report.html")


@dataclass(frozen=True)
class AuditSummary:
    """What `audit` found."""

    table: pd.DataFrame
    """The rows of `groups.csv`."""
    pairs: pd.DataFrame
    """The rows of `pairs.csv`."""
    found: Audit
    problems: list[tuple[str, str]]
    """Each unreadable image, and why."""

    def __str__(self) -> str:
        found = self.found
        lines = [
            f"Images: {len(found.listing.paths)}, in {found.listing.groups.max() + 1} groups.",
            f"Copies: {len(found.copies.pairs)}, of {found.copy_sets} pictures.",
            f"Sets of copies with conflicting labels: {len(found.conflicts)}."
            if found.labels
            else "Labels were not compared: name their column with --label.",
        ]
        if "split" in found.listing.table:
            lines.append(describe_leaks(found.leaks) or "No group lies in more than one split.")
        if self.problems:
            lines.append(f"Unreadable, and so not compared: {len(self.problems)}.")
        return "\n".join(lines)


def audit(
    data: SourceLike,
    *,
    out: StrPath | None = None,
    labels: Sequence[str] = (),
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    method: CopyMethod = "pattern",
    overwrite: bool = False,
) -> AuditSummary:
    """Find copies, conflicting labels and leaks in a table, a DataFrame or a folder of images.

    `labels` are the columns to compare. `image` names the columns that name files, and `images`
    their folder. Files are written only if `out` is given.
    """
    source, labels = as_source(data, image=image, images=images), label_columns(labels)
    listing, faults = read_listing(source, labels, files_required=False)
    faults.raise_any()
    inputs = [listing.source]
    output = None if out is None else Output(out, _OUTPUTS, overwrite=overwrite, inputs=inputs)
    compared = labels or listing.table.columns.intersection(["label"]).tolist()
    found = audit_listing(listing, compared, find_copies(listing.paths, method=method))

    names, unreadable = listing.table["image"].tolist(), found.copies.unreadable
    table = pd.DataFrame(
        {
            "image": names,
            "group": found.listing.groups,
            "copy_set": found.copies.groups,
            "conflict": found.conflicting,
            "leak": found.leaking,
            "error": [unreadable.get(place, "") for place in range(len(names))],
        }
    )
    pairs = pd.DataFrame(
        [(names[x.first], names[x.second], round(x.similarity, 3)) for x in found.copies.pairs],
        columns=["image", "copy", "similarity"],
    )
    if output:
        with output.writing() as folder:
            write_frame(folder / "groups.csv", table)
            write_frame(folder / "pairs.csv", pairs)
            write_audit_report(folder / "report.html", found, method)
    problems = [(names[place], why) for place, why in unreadable.items()]
    return AuditSummary(table, pairs, found, problems)
