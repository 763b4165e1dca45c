"""Score the mask files that a predictions table names against those of a truth table."""

from collections.abc import Sequence

import numpy as np

from retinakit.datasets.segmentation import SUFFIX, mask_columns, mask_files, read_levels, read_mask
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.parallel import map_in_order
from retinakit.predictions.guard import counted_rows
from retinakit.predictions.masks import PROBABILITY_SUFFIX
from retinakit.predictions.sheet import (
    SCORE_PREFIX,
    Sheet,
    prefixed,
)
from retinakit.progress import track
from retinakit.stats.overlap import dice, level_counts
from retinakit.stats.resampling import Bootstrap
from retinakit.workflows.segmentation.scoring import MaskEvaluation, MaskScore


def predicts_masks(sheet: Sheet) -> bool:
    """Whether a table's answers are masks. A classifier's may pass true masks through."""
    table = sheet.table
    classifies = "prediction" in table or prefixed(table, SCORE_PREFIX)
    return bool(mask_columns(table.columns)) and not classifies


def evaluate_masks(
    sheet: Sheet, bootstrap: Bootstrap, *, by: list[str], split: str | None, notes: Sequence[str]
) -> MaskEvaluation:
    """The figures for each class that both tables have. An empty true cell is unknown."""
    source, truth = sheet.faults.source, sheet.label_faults.source
    if sheet.truth_folder is None:
        raise RetinakitError(f"{source} names masks: give the table of true ones with --truth.")
    counted, split_notes = counted_rows(sheet.shared_fields()["rows"], source, split)
    true_folders = (truth.parent, sheet.truth_folder)
    sheet = sheet.at(sheet.table.index[counted])
    ours, theirs = mask_columns(sheet.table.columns), mask_columns(sheet.labels.columns)
    maps = mask_columns(sheet.table.columns, PROBABILITY_SUFFIX)
    classes, fields = [name for name in ours if name in theirs], sheet.shared_fields()

    def scores_of(place: int) -> list[MaskScore]:
        own, labels = sheet.table.iloc[place], sheet.labels.iloc[place]
        wanted = mask_files(
            labels, {x: [theirs[x]] for x in classes}, true_folders, sheet.label_faults
        )
        drawn, chances = (
            mask_files(
                own, {x: [each[x]] for x in wanted if x in each}, [source.parent], sheet.faults
            )
            for each in (ours, maps)
        )
        if not all(x.is_file() for each in (wanted, drawn, chances) for x, *_ in each.values()):
            return []
        subsets = tuple(f"{column}: {fields['rows'][column].iloc[place]}" for column in by)
        scores = []
        for name, files in wanted.items():
            faults, row = sheet.label_faults, labels.name
            try:
                true = read_mask(files)
                faults, row = sheet.faults, own.name
                found, counts = read_mask(drawn.get(name, ()), true.shape), None
                if name in chances:
                    counts = level_counts(read_levels(chances[name][0], true.shape), true)
                elif name in maps and name not in drawn:
                    counts = level_counts(np.zeros(true.shape, np.uint8), true)
            except UnreadableImageError as error:
                faults.add(row, str(error))
                continue
            cluster = fields["clusters"][place]
            scores.append(
                MaskScore(own["image"], name, dice(found, true), counts, cluster, subsets)
            )
        return scores

    count = len(sheet.table)
    scores = [
        x for each in track(map_in_order(scores_of, range(count)), "Scoring", count) for x in each
    ]
    sheet.raise_faults()
    if not scores:
        wanted = ", ".join(name + SUFFIX for name in ours)
        raise RetinakitError(f"{truth} has no mask for these images in any of {wanted}.")
    return MaskEvaluation(scores, bootstrap, [*notes, *sheet.notes, *split_notes])
