"""`retinakit audit`: copies, conflicting labels and leaks in a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retinakit.datasets.audit import Audit, audit_listing
from retinakit.datasets.inputs import StrPath
from retinakit.datasets.listing import label_columns, read_listing
from retinakit.datasets.splits import describe_leaks
from retinakit.imaging.copies import CopyMethod, find_copies
from retinakit.reports.audit import write_audit_report
from retinakit.runs.output import claim_output
from retinakit.tables.spreadsheet import write_table

_OUTPUTS = ("groups.csv", "pairs.csv", "report.html")


@dataclass(frozen=True)
class AuditSummary:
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
    data: StrPath,
    *,
    out: StrPath,
    labels: Sequence[str] = (),
    method: CopyMethod = "pattern",
    overwrite: bool = False,
) -> AuditSummary:
    """Audit a table, class folders or any folder of images. `labels` are the columns to compare."""
    out, labels = Path(out), label_columns(labels)
    listing, faults = read_listing(Path(data), labels, files_required=False)
    faults.raise_any()
    if not overwrite:
        claim_output(out, _OUTPUTS, overwrite=False)  # refused before the work, replaced after it
    compared = labels or listing.table.columns.intersection(["label"]).tolist()
    found = audit_listing(listing, compared, find_copies(listing.paths, method=method))

    claim_output(out, _OUTPUTS, overwrite=overwrite)
    images, unreadable = listing.table["image"].tolist(), found.copies.unreadable
    groups = {
        "image": images,
        "group": found.listing.groups.tolist(),
        "copy_set": found.copies.groups.tolist(),
        "conflict": found.conflicting.tolist(),
        "leak": found.leaking.tolist(),
        "error": [unreadable.get(place, "") for place in range(len(images))],
    }
    rows = (dict(zip(groups, row, strict=True)) for row in zip(*groups.values(), strict=True))
    write_table(out / "groups.csv", list(groups), rows)
    pairs = (
        {"image": images[p.first], "copy": images[p.second], "similarity": round(p.similarity, 3)}
        for p in found.copies.pairs
    )
    write_table(out / "pairs.csv", ("image", "copy", "similarity"), pairs)
    write_audit_report(out / "report.html", found, method)
    return AuditSummary(found, [(images[place], why) for place, why in unreadable.items()])
