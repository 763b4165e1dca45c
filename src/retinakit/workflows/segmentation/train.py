"""`train` for masks: a table, or a recipe's sources, to a model folder and its figures."""

import json
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.segmentation import MaskedImage, MaskSource
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.models.card import TrainingSource
from retinakit.parallel import map_in_order
from retinakit.predictions.masks import write_masks
from retinakit.predictions.writing import result_columns
from retinakit.progress import track
from retinakit.runs.scans import attempted
from retinakit.screening.screener import Screener
from retinakit.stats.resampling import Bootstrap
from retinakit.tables.faults import Faults
from retinakit.tables.spreadsheet import write_table
from retinakit.training.files import written_whole
from retinakit.training.segmentation.fitting import fit_part, new_network, preprocessing_of
from retinakit.training.segmentation.folder import write_segmenter
from retinakit.training.segmentation.patches import Sample
from retinakit.training.segmentation.recipe import Part, SegmentationRecipe
from retinakit.workflows.evaluate import write_metrics
from retinakit.workflows.segmentation.drawing import MaskPredictor, drawn_cells
from retinakit.workflows.segmentation.samples import sample_of
from retinakit.workflows.segmentation.scoring import MaskEvaluation, MaskScore, score_levels

_TABLES = {"val": "validation.csv", "test": "predictions.csv"}
_TIMED_STEPS = 6


@dataclass(frozen=True)
class MaskTable:
    """A table of masks whose rows have their splits."""

    name: str
    source: MaskSource
    dataset: Dataset
    rows: Mapping[object, MaskedImage]

    def training_rows(self) -> list[object]:
        """The keys of the rows to train on."""
        table = self.dataset.table
        table = table[table["split"] == "train"]
        for column, values in self.source.only.items():
            table = table[table[column].isin(values)]
        count = min(len(table), self.source.most or len(table))
        return [table.index[place * len(table) // count] for place in range(count)]


def with_classes(recipe: SegmentationRecipe, tables: Sequence[MaskTable]) -> SegmentationRecipe:
    """The recipe with the tables' classes where it names none. Each must have training masks."""
    taught = dict.fromkeys(
        name for x in tables for key in x.training_rows() for name in x.rows[key].masks
    )
    parts = {
        name: part.model_copy(update={"classes": part.classes or list(taught)})
        for name, part in recipe.parts.items()
    }
    recipe = recipe.model_copy(update={"parts": parts})
    if missing := [name for name in recipe.classes if name not in taught]:
        raise RetinakitError(f"No training row has a {missing[0]}_mask, which the recipe needs.")
    return recipe


def train_segmenter(
    tables: Sequence[MaskTable],
    recipe: SegmentationRecipe,
    work: Path,
    *,
    fundus: bool,
    say: Callable[[str], object],
) -> None:
    """Train each part, or go on from its checkpoint. Write `model` in `work`."""
    if not fundus and any(part.region == "disc" for part in recipe.parts.values()):
        raise RetinakitError('region = "disc" needs colour fundus photographs.')
    samples = _samples(tables, recipe, fundus=fundus)
    if recipe.minutes is not None:
        recipe = _within_budget(recipe, samples, work, fundus=fundus)
    networks = {}
    for name, part in recipe.parts.items():
        say(f"Training {', '.join(part.classes)} for {part.steps} steps.")
        how = preprocessing_of(part, recipe.size, fundus=fundus)
        networks[name] = new_network(part, how, recipe.seed)
        steps = fit_part(
            networks[name], samples, part, how, checkpoint=work / f"{name}.pt", seed=recipe.seed
        )
        for done, loss in track(steps, "Training", part.steps):
            if not np.isfinite(loss):
                raise RetinakitError("The loss is not finite. Lower the recipe's learning_rate.")
            if done % max(1, part.steps // 10) == 0:
                say(f"Step {done} of {part.steps}: loss {loss:.3f}.")
    sources = {
        x.name: TrainingSource(
            images=len(x.training_rows()), credit=x.source.credit, terms=x.source.terms
        )
        for x in tables
    }
    write_segmenter(work / "model", networks, recipe, sources, fundus=fundus)


def _samples(
    tables: Sequence[MaskTable], recipe: SegmentationRecipe, *, fundus: bool
) -> list[Sample]:
    """The training samples. Held-out rows are read too, so that their faults show at the start."""
    round_disc = {
        x for part in recipe.parts.values() if part.region == "disc" for x in part.classes
    }
    screener = Screener(concurrent=True) if round_disc else None

    def attempt(row: MaskedImage) -> Sample | UnreadableImageError:
        finder = screener if row.cup_ratio or round_disc & set(row.masks) else None
        return attempted(
            lambda: sample_of(row, recipe.classes, recipe.size, fundus=fundus, screener=finder)
        )

    samples = []
    for table in tables:
        cells, faults = table.dataset.table, Faults(table.dataset.source)
        training = dict.fromkeys(table.training_rows())
        held_out = [x for x in cells.index[cells["split"].isin(_TABLES)] if table.rows[x].files]
        keys = [*training, *held_out]
        results = map_in_order(attempt, [table.rows[key] for key in keys])
        for key, result in zip(keys, track(results, "Reading", len(keys)), strict=True):
            if isinstance(result, UnreadableImageError):
                faults.add(key, f"{table.rows[key].path.name}: {result}")
            elif key in training:
                samples.append(replace(result, source=table.name, share=table.source.share))
        faults.raise_any()
    if lost := [x for x in round_disc if not any(each.disc and each.knows(x) for each in samples)]:
        raise RetinakitError(f"No optic disc was found in the rows that have a {lost[0]}_mask.")
    return samples


def _within_budget(
    recipe: SegmentationRecipe, samples: Sequence[Sample], work: Path, *, fundus: bool
) -> SegmentationRecipe:
    """The recipe with its steps cut to fit `minutes`. A resumed run keeps the first one's cut."""

    def seconds(part: Part) -> float:
        how, trial = preprocessing_of(part, recipe.size, fundus=fundus), work / "trial"
        short = part.model_copy(update={"steps": _TIMED_STEPS})
        trial.unlink(missing_ok=True)
        steps = fit_part(new_network(part, how, 0), samples, short, how, checkpoint=trial, seed=0)
        return part.steps * float(np.median(np.diff([time.perf_counter() for _ in steps])))

    if not (record := work / "share.json").exists():
        share = 60 * (recipe.minutes or 0) / sum(map(seconds, recipe.parts.values()))
        with written_whole(record) as partial:
            partial.write_text(json.dumps(min(1, share)))
    share = json.loads(record.read_bytes())
    parts = {
        name: part.model_copy(update={"steps": max(1, round(share * part.steps))})
        for name, part in recipe.parts.items()
    }
    return recipe.model_copy(update={"parts": parts})


def write_results(tables: Sequence[MaskTable], work: Path, folder: Path, *, report: bool) -> str:
    """Copy the model to `folder`, with its masks of held-out rows. Return their figures as text."""
    shutil.copytree(work / "model", folder / "model")
    predictor, last = MaskPredictor(folder / "model"), None
    for split, file in _TABLES.items():
        cells, scores = _predicted(predictor, tables, split, folder)
        if cells:
            write_table(folder / file, ["image", "split", *result_columns(predictor.card)], cells)
        if scores:
            last = split, scores
    if not (report and last):
        return ""
    notes = [f"These are the {last[0]} rows.", *(x for t in tables for x in t.dataset.notes)]
    evaluation = MaskEvaluation(last[1], Bootstrap(), notes)
    write_metrics(folder, evaluation.as_json())
    evaluation.write_report(folder)
    return str(evaluation)


def _predicted(
    predictor: MaskPredictor, tables: Sequence[MaskTable], split: str, folder: Path
) -> tuple[list[dict[str, object]], list[MaskScore]]:
    """A split's rows of predictions.csv and their scores. Their masks are written in `folder`."""
    cells, scores, several = [], [], len(tables) > 1
    for place, table in enumerate(tables):
        rows = table.dataset.table.assign(cluster=table.dataset.groups * len(tables) + place)
        for key, row in rows[rows["split"] == split].iterrows():
            if not (masked := table.rows[key]).files:
                continue
            image = f"{table.name}/" * several + row["image"]
            drawing = predictor(masked.path)
            files = write_masks(folder, image, drawing.files())
            answer = drawn_cells(predictor.card, drawing.status, drawing.reason)
            cells.append({"image": image, "split": split, **answer, **files})
            scored = score_levels(image, masked, drawing.levels, predictor.card.classes)
            scores += [x.within(row["cluster"], *[table.name] * several) for x in scored]
    return cells, scores
