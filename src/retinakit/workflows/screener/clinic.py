"""`--recipe screening`: adapt a screener to a clinic's labels, and report old against new."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from retinakit.clinical.conditions import CLASS_COUNT
from retinakit.clinical.grading import Note
from retinakit.datasets.dataset import Dataset
from retinakit.datasets.inputs import Input
from retinakit.datasets.mapping import Evidence
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.crop import load_field
from retinakit.imaging.decode import ImageSource
from retinakit.models.card import Card, checksum, model_folder
from retinakit.models.selftest import record_known_outputs
from retinakit.parallel import map_in_order
from retinakit.predictions.writing import failed, passed_through, renamed, result_columns
from retinakit.runs.output import claim_output
from retinakit.runs.scans import Scan, each_scan
from retinakit.screening.looks import Sighting
from retinakit.screening.screener import Screener
from retinakit.stats.fitting import threshold_for
from retinakit.tables.spreadsheet import write_table
from retinakit.training.folder import training_source
from retinakit.training.recipe import AdaptationRecipe
from retinakit.training.screener.adaptation import Cases, Head, teachable_outputs
from retinakit.workflows.evaluate import EACH_MODEL, evaluate, write_metrics
from retinakit.workflows.predict import answerer
from retinakit.workflows.work_folder import OUTPUTS

CLINIC_OUTPUTS = (*OUTPUTS, "old.csv", EACH_MODEL)
_CASES_FOR_A_THRESHOLD = 20


def starting_screener(recipe: AdaptationRecipe) -> Path:
    folder = model_folder(recipe.backbone)
    if folder is None or Card.read(folder).task != "screening":
        raise RetinakitError(f"{recipe.backbone} is not a screening model, so cannot be adapted.")
    return folder


def adapt_screener(
    dataset: Dataset,
    evidence: Mapping[int, Evidence],
    recipe: AdaptationRecipe,
    *,
    work: Path,
    say: Callable[[str], object],
) -> None:
    """Writes beside `work`."""
    old, out = starting_screener(recipe), work.parent
    train, val, test = (dataset.take(dataset.table["split"] == x) for x in ("train", "val", "test"))
    if not len(test):
        raise RetinakitError("Old and new cannot be compared without test rows.")
    screener = Screener(old, concurrent=True)
    cases = [_cases(screener, rows, evidence, say) for rows in (train, val)]
    card, outcome = _write_adapted(old, work / "model", cases, recipe)
    threshold, reasons = _threshold(screener, work / "model", [val, train], evidence, recipe)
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
    card.model_copy(update=changes).write(work / "model")

    _write_results(old, test, work / "old.csv")
    _write_results(work / "model", test, work / "new.csv")
    _write_results(work / "model", val, work / "validation.csv")
    claim_output(out, CLINIC_OUTPUTS, overwrite=True)
    for name in ("model", "validation.csv"):
        shutil.move(work / name, out / name)
    shutil.copyfile(work / "old.csv", out / "old.csv")
    shutil.copyfile(work / "new.csv", out / "predictions.csv")
    images = dataset.source if dataset.source.is_dir() else dataset.source.parent
    tables = [work / "old.csv", work / "new.csv"]
    compared = evaluate(tables, out=out, images=images, notes=[*dataset.notes, *notes])
    new = compared.models["new"]
    write_metrics(out, new.as_json() | {"old_against_new": compared.metrics})
    say(str(compared))


def _scans(rows: Dataset) -> list[Scan]:
    return [Scan(Input(*pair)) for pair in zip(rows.table["image"], rows.paths, strict=True)]


def _cases(
    screener: Screener, rows: Dataset, evidence: Mapping[int, Evidence], say: Callable[..., object]
) -> Cases:
    def examine(source: ImageSource) -> Sighting:
        cropped = load_field(source, screener.looks.side)
        if cropped.field is None:
            raise UnreadableImageError(Note.BLANK)
        seen = screener.examine(cropped.square, screener.looks.first(cropped.square))
        return seen.without_maps()

    usable = {}
    outcomes = each_scan(examine, _scans(rows), "Features")
    for row, (scan, seen) in zip(rows.table.index, outcomes, strict=True):
        if isinstance(seen, UnreadableImageError):
            say(f"Left out {scan.input.name}: {seen}.")
        else:
            usable[row] = seen
    if not usable:
        raise RetinakitError(f"No {rows.table['split'].iloc[0]} photograph can be used.")
    return Cases.of(list(usable.values()), [evidence[row] for row in usable], screener.judgement)


def _write_adapted(
    old: Path, new: Path, cases: list[Cases], recipe: AdaptationRecipe
) -> tuple[Card, str]:
    card, (train, val) = Card.read(old), cases
    assert card.judgement is not None
    graph = card.graphs["encoder"]
    head = Head(old / graph.file, card.calibration.temperature, card.judgement.fusion)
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
    return card, outcome


def _threshold(
    old: Screener,
    new: Path,
    splits: list[Dataset],
    evidence: Mapping[int, Evidence],
    recipe: AdaptationRecipe,
) -> tuple[float, list[str]]:
    """Refers as many of the diseased as before, and at least the recipe's share of them.

    It never rises: the clinic's photographs cannot show what that would cost other conditions.
    """
    val, train = (
        [path for row, path in zip(x.table.index, x.paths, strict=True) if evidence[row].referable]
        for x in splits
    )
    enough = len(val) >= _CASES_FOR_A_THRESHOLD

    def scores(screener: Screener) -> list[float]:
        results = map_in_order(screener.screen, val if enough else val + train)
        return [result.p_referable for result in results if result.p_referable is not None]

    before, old_scores = old.card.calibration.thresholds["referable"], scores(old)
    reached = sum(score >= before for score in old_scores) / max(1, len(old_scores))
    wanted = max(reached, recipe.referral_sensitivity)
    threshold = threshold_for(scores(Screener(new, concurrent=True)), wanted, before)
    notes = [f"Referral threshold: {before:.3g} before, {threshold:.3g} now."]
    if not enough:
        notes.append("Validation has few referable cases, so training rows helped to set it.")
    return threshold, notes


def _write_results(model: Path, rows: Dataset, path: Path) -> None:
    card = Card.read(model)
    names = passed_through(card, rows.table.columns)
    outcomes = each_scan(answerer(model, concurrent=True), _scans(rows), "Screening")
    table = (
        {**renamed(given, names), **(failed(card, str(x)) if isinstance(x, Exception) else x)}
        for given, (_, x) in zip(rows.table.to_dict("records"), outcomes, strict=True)
    )
    columns = ["image", "label", *result_columns(card), *names.values()]
    write_table(path, list(dict.fromkeys(columns)), table)
