"""Plan a study's runs, and carry out those that are not finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.splits import holdout, k_fold
from retinakit.errors import RetinakitError
from retinakit.tables.reading import read_table
from retinakit.tables.spreadsheet import write_table
from retinakit.training.backbones.catalogue import deciding_files
from retinakit.training.files import file_stamps, stamp
from retinakit.training.recipe import Recipe
from retinakit.workflows.benchmark.study import Study
from retinakit.workflows.evaluate import file_name
from retinakit.workflows.predict import predict
from retinakit.workflows.train.command import train
from retinakit.workflows.train.splits import copy_groups, grouped, sealed, with_splits

_FINISHED = "finished.txt"


@dataclass(frozen=True)
class Run:
    name: str
    fraction: float
    seed: int
    splits: list[str]

    def folder(self, out: Path, backbone: str) -> Path:
        share = "" if self.fraction == 1 else f"-{100 * self.fraction:g}-percent"
        return out / "runs" / file_name(backbone) / f"{self.name}{share}"


def data_stamp(dataset: Dataset) -> str:
    return stamp(dataset.table.to_csv(), dataset.target, file_stamps(dataset.paths))


def with_holdout(dataset: Dataset, recipe: Recipe, cache: Path) -> Dataset:
    """The dataset with the split that `train` would draw, and nothing linked to its test rows."""
    return sealed(with_splits(grouped(dataset, cache), recipe.split, recipe.seed), ["test"])


def without_copies(external: Dataset, own: Dataset, cache: Path) -> Dataset:
    """An external set, less the images that are copies of the study's `own`."""
    ours, theirs = np.split(copy_groups([own, external], cache), [len(own)])
    copied = np.isin(theirs, ours)
    if copied.all():
        raise RetinakitError(f"{external.source} is no external set: it copies the study's data.")
    note = (
        f"Left out {copied.sum()} image(s) of {external.source} that are copies of the study's own."
    )
    return replace(external.take(~copied), notes=(note,) if copied.any() else ())


def plan_runs(study: Study, dataset: Dataset, seed: int) -> list[Run]:
    """Every backbone gets these same runs. Whole ones come first."""
    given = dataset.table["split"].to_numpy("U5")
    whole = [Run(f"seed-{each}", 1, each, given.tolist()) for each in study.seeds or [seed]]
    if study.folds:
        pool, folds = np.isin(given, ("train", "val")), np.full(len(dataset), -1)
        folds[pool] = k_fold(dataset.take(pool), study.folds, seed=seed)
        sides = [
            np.select([~pool, folds == n], [given, "val"], "train") for n in range(study.folds)
        ]
        whole = [Run(f"fold-{n + 1}", 1, seed + n, side.tolist()) for n, side in enumerate(sides)]
    fractions = sorted(set(study.fractions) - {1})
    return whole + [_reduced(run, dataset, fraction) for fraction in fractions for run in whole]


def _reduced(run: Run, dataset: Dataset, fraction: float) -> Run:
    """Stratified, by whole groups. Validation and test rows stay as they are."""
    splits = np.array(run.splits, "U5")
    rows = dataset.take(splits == "train")
    rows = replace(rows, table=rows.table.drop(columns="split"))
    kept = holdout(rows, val=1 - fraction, test=0, seed=run.seed) == "train"
    splits[splits == "train"] = np.where(kept, "train", "")
    return replace(run, fraction=fraction, splits=splits.tolist())


def carry_out(
    run: Run,
    folder: Path,
    dataset: Dataset,
    recipe: Recipe,
    *,
    external: Mapping[str, Dataset],
    cache: Path,
    say: Callable[[str], object],
) -> None:
    starts = [file for name in recipe.backbones for file in deciding_files(name)]
    trained = stamp(run, recipe, data_stamp(dataset), file_stamps(starts))
    if _is_finished(folder, trained):
        say("Finished earlier.")
    else:
        # The study has claimed this folder, and `train` goes on with its own interrupted work.
        train(
            dataset,
            out=folder,
            recipe=recipe,
            seed=run.seed,
            splits=run.splits,
            cache=cache,
            report=False,
            overwrite=True,
            say=say,
        )
        (folder / _FINISHED).write_text(trained)
    for name, rows in external.items():
        place, predicted = external_folder(folder, name), stamp(trained, data_stamp(rows))
        if not _is_finished(place, predicted):
            listed = rows.table.drop(columns="split", errors="ignore")
            listed = listed.assign(image=[str(path.resolve()) for path in rows.paths])
            write_frame(cache / "external.csv", listed)
            predict(folder / "model", cache / "external.csv", out=place, overwrite=True)
            (place / _FINISHED).write_text(predicted)


def external_folder(run: Path, name: str) -> Path:
    return run / f"external-{file_name(name)}"


def _is_finished(folder: Path, expected: str) -> bool:
    marker = folder / _FINISHED
    found = marker.is_file() and (folder / "predictions.csv").is_file()
    if found and marker.read_text() == expected:
        return True
    marker.unlink(missing_ok=True)
    return False


def gather(folders: Sequence[Path], runs: Sequence[Run], path: Path) -> Path:
    """The runs' test predictions as one table with a `run` column, which `evaluate` also reads."""
    tables = [read_table(folder / "predictions.csv") for folder in folders]
    path.parent.mkdir(parents=True, exist_ok=True)
    named = (table.assign(run=run.name) for table, run in zip(tables, runs, strict=True))
    write_frame(path, pd.concat(named))
    return path


def write_frame(path: Path, table: pd.DataFrame) -> None:
    columns = list(table.columns)
    write_table(path, columns, (dict(zip(columns, row, strict=True)) for row in table.to_numpy()))
