"""Plan a study's runs, and carry out those that are not finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.splits import holdout, k_fold
from retinakit.errors import RetinakitError
from retinakit.runs.output import write_errors
from retinakit.tables.reading import read_table
from retinakit.tables.spreadsheet import write_frame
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
class Shared:
    """What all of a study's runs have in common."""

    dataset: Dataset
    external: Mapping[str, Dataset]
    cache: Path
    device: str | None
    say: Callable[[str], object]


@dataclass(frozen=True)
class Run:
    """One fold or seed, on a share of the training rows."""

    name: str
    fraction: float
    seed: int
    splits: list[str]

    def folder(self, out: Path, backbone: str) -> Path:
        """Where this run of a backbone is written."""
        share = "" if self.fraction == 1 else f"-{100 * self.fraction:g}-percent"
        return out / "runs" / file_name(backbone) / f"{self.name}{share}"


def data_stamp(dataset: Dataset) -> str:
    """A hash of a dataset's table, target and files."""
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
    """The runs that every backbone gets, those on all training rows first."""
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


def carry_out(run: Run, folder: Path, recipe: Recipe, shared: Shared) -> None:
    """Train one run and predict the external sets, unless that was done before."""
    dataset, say = replace(shared.dataset, notes=()), shared.say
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
            cache=shared.cache,
            device=shared.device,
            report=False,
            overwrite=True,
            say=say,
        )
        _mark_finished(folder, trained)
    for name, rows in shared.external.items() if run.fraction == 1 else ():
        place, predicted = external_folder(folder, name), stamp(trained, data_stamp(rows))
        if not _is_finished(place, predicted):
            listed = rows.table.drop(columns="split", errors="ignore")
            listed = listed.assign(image=[str(path.resolve()) for path in rows.paths])
            predict(folder / "model", listed, out=place, overwrite=True)
            _mark_finished(place, predicted)


def external_folder(run: Path, name: str) -> Path:
    """Where a run's predictions for an external set are written."""
    return run / f"external-{file_name(name)}"


def _mark_finished(folder: Path, deciding: str) -> None:
    with write_errors(folder):
        (folder / _FINISHED).write_text(deciding)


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
