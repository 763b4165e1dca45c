"""Pretrain a study's backbone, out of sight of every image that will judge it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.inputs import collect_inputs
from retinakit.datasets.targets import Task
from retinakit.imaging.copies import find_copies
from retinakit.runs.output import write_errors
from retinakit.tables.source import Source
from retinakit.training.files import stamp, written_whole
from retinakit.training.pretraining.recipe import PretrainingRecipe
from retinakit.workflows.benchmark.runs import Shared
from retinakit.workflows.pretrain.run import PretrainingRequest, carry_out

_SEARCHED_AT_ONCE = 50_000  # fingerprints take about 10 kB each


def pretrain_for_study(
    recipe: PretrainingRecipe, out: Path, unlabelled: Sequence[Source], shared: Shared
) -> None:
    """Pretrain on the study's training rows and on `unlabelled`, unless that is done."""
    dataset, cache, say = shared.dataset, shared.cache, shared.say
    # The other rows are listed too, which keeps them out even if `unlabelled` holds them.
    splits = ["train" if split == "train" else "test" for split in dataset.table["split"]]
    own = _rows(dataset, split=splits)
    if dataset.target.task not in (Task.MULTILABEL, Task.REGRESSION):
        own["label"] = [dataset.target.classes[place] for place in dataset.truth]
    held = [_rows(rows, split="test") for rows in shared.external.values()]
    listed = pd.concat([own, *held], ignore_index=True)
    if unlabelled and (copies := _copies_of_test_rows(listed, unlabelled, cache)):
        say(f"{len(copies):,} unlabelled image(s) are copies of held-out ones.")
        found = pd.DataFrame({"image": copies, "split": "test"})
        listed = pd.concat([listed, found], ignore_index=True)
    listing = Source(dataset.source.with_name(f"{dataset.source.stem}-training-rows"), listed)
    request = PretrainingRequest(
        [listing, *unlabelled], out, cache=cache, device=shared.device, say=say
    )
    # The study has claimed `out`.
    carry_out(replace(request, overwrite=True, keep_finished=True), recipe)


def _copies_of_test_rows(
    listed: pd.DataFrame, unlabelled: Sequence[Source], cache: Path
) -> list[str]:
    """The `unlabelled` files that copy a test row of `listed`. The search is kept in `cache`."""
    held = list(map(Path, listed["image"][listed["split"] == "test"].unique()))
    files = {item.path.resolve() for item in collect_inputs(unlabelled) if item.path.is_file()}
    others, copies = sorted(files.difference(map(Path, listed["image"]))), []
    for start in range(0, len(others), _SEARCHED_AT_ONCE):
        searched = [*held, *others[start : start + _SEARCHED_AT_ONCE]]
        # By size and date, as in the pretraining cache: an archive may hold terabytes.
        versions = [(path, (x := path.stat()).st_size, x.st_mtime_ns) for path in searched]
        record = cache / f"unlabelled-{stamp(versions, len(held))[:16]}.json"
        if not record.exists():
            ours, theirs = np.split(find_copies(searched).groups, [len(held)])
            with write_errors(cache), written_whole(record) as partial:
                partial.write_text(json.dumps(np.flatnonzero(np.isin(theirs, ours)).tolist()))
        copies += [str(others[start + place]) for place in json.loads(record.read_bytes())]
    return copies


def _rows(dataset: Dataset, *, split: str | list[str]) -> pd.DataFrame:
    slices = dataset.table[[name for name in ("slice",) if name in dataset.table]]
    return slices.assign(image=[str(path.resolve()) for path in dataset.paths], split=split)
