"""`--recipe screening`: adapt a screener to a clinic's labels, and report old against new."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from retinakit.clinical.conditions import CLASS_COUNT
from retinakit.clinical.grading import Note
from retinakit.clinical.probabilities import Probabilities
from retinakit.datasets.dataset import Dataset
from retinakit.datasets.mapping import Evidence
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.files import checksum
from retinakit.imaging.crop import load_field
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card, model_folder
from retinakit.models.selftest import record_known_outputs
from retinakit.parallel import map_in_order
from retinakit.predictions.writing import passed_through, renamed, result_columns, screened
from retinakit.progress import track
from retinakit.screening.screener import Screener
from retinakit.stats.fitting import threshold_for
from retinakit.tables.spreadsheet import write_table
from retinakit.training.folder import training_source
from retinakit.training.recipe import AdaptationRecipe
from retinakit.training.screener.adaptation import Cases, Head, teachable_outputs
from retinakit.workflows.evaluate import EACH_MODEL, evaluate, write_metrics
from retinakit.workflows.work_folder import OUTPUTS

CLINIC_OUTPUTS = (*OUTPUTS, "old.csv", EACH_MODEL)
_CASES_FOR_A_THRESHOLD = 20


def starting_screener(recipe: AdaptationRecipe) -> Path:
    """The folder of the screener that the recipe adapts."""
    folder = model_folder(recipe.backbone)
    if folder is None or not Card.read(folder).is_screener:
        raise RetinakitError(f"{recipe.backbone} is not a screening model, so cannot be adapted.")
    if Card.read(folder).judgement is not None:
        raise RetinakitError(
            f"{recipe.backbone} is a screener of format 1, which still screens but cannot be "
            "adapted further. Leave out --backbone to adapt the bundled screener."
        )
    return folder


def adapt_screener(
    dataset: Dataset,
    evidence: Mapping[int, Evidence],
    recipe: AdaptationRecipe,
    *,
    folder: Path,
    work: Path,
    say: Callable[[str], object],
) -> None:
    """Write the adapted screener in `folder`, with a report that compares it with the old one."""
    old, new = starting_screener(recipe), folder / "model"
    train, val, test = (dataset.take(dataset.table["split"] == x) for x in ("train", "val", "test"))
    if not len(test):
        raise RetinakitError("Old and new cannot be compared without test rows.")
    screener = Screener(old, concurrent=True)
    cases = [_cases(screener, rows, evidence, say) for rows in (train, val)]
    card, outcome, adapted = _write_adapted(old, new, cases, recipe)
    threshold, reasons = _threshold(card.calibration, cases, adapted, recipe)
    notes, calibration = [outcome, *reasons], card.calibration
    # Conformal sets and measured figures belonged to the old head.
    refitted = {"thresholds": calibration.thresholds | {"referable": threshold}, "conformal": None}
    changes = {
        "name": recipe.name,
        "calibration": calibration.model_copy(update=refitted),
        "training_data": card.training_data | training_source(dataset.source, len(train)),
        "figures": {"adaptation": {"from": card.name, "notes": notes}},
        "recipe": recipe.model_dump(mode="json"),
    }
    card.model_copy(update=changes).write(new)

    _write_results(old, test, work / "old.csv")
    _write_results(new, test, work / "new.csv")
    _write_results(new, val, folder / "validation.csv")
    shutil.copyfile(work / "old.csv", folder / "old.csv")
    shutil.copyfile(work / "new.csv", folder / "predictions.csv")
    tables = [work / "old.csv", work / "new.csv"]
    compared = evaluate(tables, images=dataset.folder, notes=[*dataset.notes, *notes])
    compared.write(folder)
    write_metrics(folder, compared.models["new"].as_json() | {"old_against_new": compared.metrics})
    say(str(compared))


def _cases(
    screener: Screener, rows: Dataset, evidence: Mapping[int, Evidence], say: Callable[..., object]
) -> Cases:
    def examine(path: Path) -> tuple[NDArray[np.floating], ...] | None:
        try:
            cropped = load_field(path, screener.network.size)
            if cropped.field is None:
                raise UnreadableImageError(Note.BLANK)
        except UnreadableImageError as error:
            say(f"Left out {path.name}: {error}.")
            return None
        outputs = screener.network(cropped.square)
        return outputs.features, outputs.logits

    examined = track(map_in_order(examine, rows.paths), "Features", len(rows))
    usable = {row: x for row, x in zip(rows.table.index, examined, strict=True) if x}
    if not usable:
        raise RetinakitError(f"No {rows.table['split'].iloc[0]} photograph can be used.")
    features, logits = (torch.from_numpy(np.stack(x)) for x in zip(*usable.values(), strict=True))
    return Cases(features, logits, [evidence[row] for row in usable])


def _write_adapted(
    old: Path, new: Path, cases: list[Cases], recipe: AdaptationRecipe
) -> tuple[Card, str, Head]:
    card, (train, val) = Card.read(old), cases
    graph = card.graphs["encoder"]
    head = Head(old / graph.file, card.calibration.temperature)
    outputs = teachable_outputs(train.evidence, recipe.fewest_cases)
    if not outputs.any():
        outcome = f"No condition has {recipe.fewest_cases} training cases and as many without it."
    elif head.adapt(train, val, outputs):
        classes = ", ".join(map(str, np.flatnonzero(outputs[:CLASS_COUNT])))
        outcome = f"Adapted classes: {classes or 'none'}. The others' outputs are unchanged."
    else:
        outcome = "Adapting did not help on validation rows, so the old outputs are kept."
    shutil.copytree(old, new, copy_function=shutil.copyfile, dirs_exist_ok=True)
    new.chmod(0o755)  # the bundled model may be installed read-only
    head.save(new / graph.file)
    graph = graph.model_copy(update={"sha256": checksum(new / graph.file)})
    card = card.model_copy(update={"graphs": card.graphs | {"encoder": graph}})
    card.write(new)
    record_known_outputs(new)
    return card, outcome, head


def _threshold(
    calibration: Calibration, cases: list[Cases], head: Head, recipe: AdaptationRecipe
) -> tuple[float, list[str]]:
    """A threshold that refers as many of the diseased as before, and at least the recipe's share.

    It never rises: the clinic's photographs cannot show what that would cost other conditions.
    """

    def scores(splits: list[Cases], logits_of: Callable[[Cases], Tensor]) -> list[float]:
        return [
            Probabilities.from_logits(logits.numpy(), calibration.temperature).referable
            for split in splits
            for logits, known in zip(logits_of(split), split.evidence, strict=True)
            if known.referable
        ]

    enough = sum(bool(each.referable) for each in cases[1].evidence) >= _CASES_FOR_A_THRESHOLD
    used, before = cases[1:] if enough else cases, calibration.thresholds["referable"]
    old_scores = scores(used, lambda split: split.logits)
    reached = sum(score >= before for score in old_scores) / max(1, len(old_scores))
    wanted = max(reached, recipe.referral_sensitivity)
    threshold = threshold_for(scores(used, head.logits), wanted, before)
    notes = [f"Referral threshold: {before:.3g} before, {threshold:.3g} now."]
    if not enough:
        notes.append("Validation has few referable cases, so training rows helped to set it.")
    return threshold, notes


def _write_results(model: Path, rows: Dataset, path: Path) -> None:
    screener = Screener(model, concurrent=True)
    card, results = screener.card, map_in_order(screener.screen, rows.paths)
    names = passed_through(card, rows.table.columns)
    table = (
        {**renamed(given, names), **screened(card, result)}
        for given, result in zip(
            rows.table.to_dict("records"), track(results, "Screening", len(rows)), strict=True
        )
    )
    columns = ["image", "label", *result_columns(card), *names.values()]
    write_table(path, list(dict.fromkeys(columns)), table)
