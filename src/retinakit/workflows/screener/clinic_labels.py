"""A clinic's labels as evidence about the 39 conditions."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.dataset import Dataset
from retinakit.datasets.listing import read_listing
from retinakit.datasets.mapping import Evidence, LabelMapping
from retinakit.datasets.targets import Target, Task
from retinakit.errors import RetinakitError
from retinakit.tables.reading import read_table
from retinakit.tables.source import SourceLike
from retinakit.training.recipe import RECIPES

_ID = re.compile(r"(\d+(?:\.\d)?)(?:[. ]\s*[^\W\d_].*)?")  # "1.0", or a folder's "1.0.DR2"


def read_clinic_labels(
    data: SourceLike, labels: Sequence[str], mapping: Path | None
) -> tuple[Dataset, dict[int, Evidence]]:
    """The labelled rows, with `label` as `evaluate` reads it, and their evidence by row number."""
    if len(labels) > 1 or (labels and mapping):
        raise RetinakitError("Give either one --label of condition ids, or a --mapping.")
    columns, interpret = _mapped(mapping) if mapping else _by_id(labels[0] if labels else "label")
    listing, faults = read_listing(data, columns)
    evidence, truths = {}, []
    for row, cells in zip(listing.table.index, listing.table.to_dict("records"), strict=True):
        try:
            if any(cells[name] for name in columns):
                evidence[row], truth = interpret({name: cells[name] for name in columns})
                truths.append(truth)
        except RetinakitError as error:
            faults.add(row, str(error))
    faults.raise_any()
    if not evidence:
        raise RetinakitError(f"{listing.source} has no labelled row.")
    kept = listing.table.index.isin(list(evidence))
    dataset = Dataset(
        source=listing.source,
        table=listing.table[kept].assign(label=truths),
        paths=tuple(path for path, labelled in zip(listing.paths, kept, strict=True) if labelled),
        groups=listing.groups[kept],
        target=Target(Task.MULTILABEL, ("label",), CONDITION_IDS),
        truth=np.array([each.named for each in evidence.values()], np.float32),
        notes=() if kept.all() else (f"Left out {(~kept).sum()} without a label.",),
    )
    return dataset, evidence


Interpreter = Callable[[Mapping[str, str]], tuple[Evidence, str]]


def _by_id(column: str) -> tuple[list[str], Interpreter]:
    # JSIEC's labels are the condition ids themselves.
    mapping = LabelMapping(RECIPES / "screener_labels.csv", "jsiec")

    def interpret(cells: Mapping[str, str]) -> tuple[Evidence, str]:
        ids = []
        for part in filter(None, map(str.strip, cells[column].split(";"))):
            # Exactly, or the retinopathy grade 2 would be read as 2.0, a vein occlusion.
            if not (match := _ID.fullmatch(part)) or match[1] not in CONDITION_IDS:
                raise RetinakitError(
                    f"{part!r} is not a condition id, such as 0.0 or 1.1 "
                    "(for labels of your own, add --mapping)"
                )
            ids.append(match[1])
        return mapping.evidence({"class_id": ",".join(ids)}), ";".join(ids)

    return [column], interpret


def _mapped(path: Path) -> tuple[list[str], Interpreter]:
    sources = sorted(set(read_table(path, required=("source",))["source"]))
    if len(sources) != 1:
        raise RetinakitError(f"{path} must describe one source, not {len(sources)}.")
    mapping = LabelMapping(path, sources[0])

    def interpret(cells: Mapping[str, str]) -> tuple[Evidence, str]:
        evidence = mapping.evidence(cells)
        return evidence, {True: "yes", False: "no", None: ""}[evidence.referable]

    return mapping.columns, interpret
