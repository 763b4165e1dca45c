"""Train a screener from several labelled sources, as the bundled one was."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from retinakit.datasets.masks import read_masked
from retinakit.datasets.sources import Example, read_examples
from retinakit.errors import RetinakitError
from retinakit.imaging.crop import load_field
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card
from retinakit.models.selftest import record_known_outputs
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.reports.model_card import as_figures, write_model_card
from retinakit.reports.result_tables import Table
from retinakit.screening.looks import Sighting
from retinakit.screening.screener import Screener
from retinakit.stats.fitting import threshold_for
from retinakit.training.crops import cached_crops
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.screener.folder import provenance, write_screener
from retinakit.training.screener.judgement import fit_judgement
from retinakit.training.screener.networks import quantisation_samples, train_networks
from retinakit.training.screener.rebalance import rebalancing_rows
from retinakit.workflows.screener import anatomy as screener_anatomy
from retinakit.workflows.screener import diagnosis as screener_diagnosis
from retinakit.workflows.screener.tables import QUESTIONS, REFERRAL, Scored, screen_examples

SCREENER_OUTPUTS = ("model", "model-card.md", "test", "validation")


def train_from_sources(data: Path, out: Path, recipe: ScreenerRecipe) -> None:
    """Test rows are screened once, by the finished int8 model, and decide nothing."""
    test = examples_of(data, recipe, "test")
    if not test:
        raise RetinakitError(f"{data} has no rows whose split is test.")
    build_screener(data, out, recipe)
    write_results(data, out, recipe, test)


def examples_of(data: Path, recipe: ScreenerRecipe, split: str) -> list[Example]:
    sources = recipe.every_source if split == "test" else recipe.sources
    return read_examples(data, {k: v.oedema for k, v in sources.items()}, recipe.mapping, split)


def build_screener(data: Path, out: Path, recipe: ScreenerRecipe) -> None:
    training, validation = (examples_of(data, recipe, split) for split in ("train", "val"))
    if unused := set(recipe.sources) - {example.source for example in training}:
        raise RetinakitError(f"{data / min(unused)} has no rows whose split is train.")
    if not {True, False} <= {example.evidence.referable for example in validation}:
        raise RetinakitError(f"{data} needs val rows both with referable disease and without.")
    if recipe.rebalancing:
        rebalancing_rows(training, recipe.rebalancing)  # refuses now, not after hours
    lesions, discs = (read_masked(data, x.layers, "train") for x in (recipe.lesions, recipe.disc))
    work, model = out / "work", out / "model"
    work.mkdir(parents=True, exist_ok=True)

    crops = cached_crops([example.path for example in training], recipe.sizes.lesions, work)
    networks = train_networks(recipe, training, crops, lesions=lesions, discs=discs, work=work)
    write = partial(
        write_screener, networks, name=recipe.name, architecture=recipe.backbone, sizes=recipe.sizes
    )
    unrounded = write(work / "float32")
    card = write(model, samples=quantisation_samples(recipe, training, crops))
    card = card.model_copy(update=provenance(recipe, training, [*lesions, *discs]))
    card = _judged(model, card, recipe, validation)
    record_known_outputs(model)
    fitted = {"judgement": card.judgement, "calibration": card.calibration}
    unrounded.model_copy(update=fitted).write(work / "float32")


def _judged(model: Path, card: Card, recipe: ScreenerRecipe, validation: list[Example]) -> Card:
    looks = Screener(model, concurrent=True).looks

    def both_looks(example: Example) -> Sighting:
        square = load_field(example.path, looks.side).square
        return looks.second(square, looks.first(square)).without_maps()

    seen = list(track(map_in_order(both_looks, validation), "Calibrating", len(validation)))
    evidence = [example.evidence for example in validation]
    judgement = fit_judgement(recipe.judging, recipe.sizes.second_look, seen, evidence)
    card = card.model_copy(update={"judgement": judgement})
    card.write(model)
    diseased = [example for example in validation if example.evidence.referable]
    scored = screen_examples(Screener(model, concurrent=True), diseased)
    calibration = Calibration(thresholds={"referable": _threshold(scored, recipe)})
    card = card.model_copy(update={"calibration": calibration})
    card.write(model)
    return card


def _threshold(diseased: Scored, recipe: ScreenerRecipe) -> float:
    """Easy sources must not hide a hard one, so each has to reach the sensitivity on its own."""
    by_source: dict[str, list[float]] = {}
    for example, result in diseased:
        by_source.setdefault(example.source, []).append(REFERRAL.counted_score(result) or 0.0)
    # Never above even odds: an eye that is more likely diseased than not is referred.
    return min(threshold_for(x, recipe.referral_sensitivity, 0.5) for x in by_source.values())


def write_results(data: Path, out: Path, recipe: ScreenerRecipe, test: Sequence[Example]) -> None:
    screener = Screener(out / "model", concurrent=True)
    validated = screen_examples(screener, examples_of(data, recipe, "val"))
    checked = [
        *screener_diagnosis.question_tables(REFERRAL, validated, out / "validation"),
        *screener_diagnosis.naming_table(validated, out / "validation"),
    ]
    tables = _test_tables(screener, data, recipe, test, out / "test")
    figures = {"validation": as_figures(checked), "test": as_figures(tables[:-1])}
    card = screener.card.model_copy(update={"figures": figures})
    card.write(out / "model")
    write_model_card(out / "model-card.md", card, tables)


def _test_tables(
    screener: Screener,
    data: Path,
    recipe: ScreenerRecipe,
    examples: Sequence[Example],
    folder: Path,
) -> list[Table]:
    scored = screen_examples(screener, examples)
    return [
        *(
            x
            for each in QUESTIONS
            for x in screener_diagnosis.question_tables(each, scored, folder)
        ),
        *screener_diagnosis.naming_table(scored, folder),
        *screener_diagnosis.urgent_table(scored),
        screener_anatomy.recognition_table(scored),
        *screener_anatomy.disc_table(screener, read_masked(data, recipe.disc.layers, "test")),
        *screener_anatomy.heatmap_table(screener, read_masked(data, recipe.lesions.layers, "test")),
        screener_diagnosis.conditions_table(scored, screener.card, folder),
    ]
