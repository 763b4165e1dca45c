"""Train a screener from several labelled sources, as the bundled one was."""

from pathlib import Path

import numpy as np

from retinakit.datasets.sources import read_examples
from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration
from retinakit.training.rebalance import rebalance, rebalancing_examples
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.screener import train_screener
from retinakit.training.screener_folder import write_screener
from retinakit.workflows.evaluate import evaluate
from retinakit.workflows.screener_figures import Scored, figures, screen_examples, write_predictions


def train_from_sources(data: Path, out: Path, recipe: ScreenerRecipe) -> Path:
    """Test rows are screened once, by the finished int8 model, and decide nothing."""
    training, validation, test = (
        read_examples(data, recipe.sources, recipe.mapping, split)
        for split in ("train", "val", "test")
    )
    if unused := set(recipe.sources) - {example.source for example in training}:
        raise RetinakitError(f"{data / min(unused)} has no rows whose split is train.")
    diseased = [example for example in validation if example.evidence.referable]
    if not test or not diseased:
        raise RetinakitError(f"{data} needs test rows, and val rows with referable disease.")
    taught = rebalancing_examples(training, recipe.rebalancing) if recipe.rebalancing else []
    work, model = out / "work", out / "model"
    work.mkdir(parents=True, exist_ok=True)

    network = train_screener(recipe, training, work)
    if recipe.rebalancing:
        rebalance(network, taught, recipe.rebalancing, recipe.phases[-1].size)
    unrounded = write_screener(network, recipe, training, work / "float32", int8=False)
    card = write_screener(network, recipe, training, model, int8=True)

    threshold = _threshold(screen_examples(model, diseased), recipe.referral_sensitivity)
    calibrated = {"calibration": Calibration(thresholds={"referable": threshold})}
    unrounded.model_copy(update=calibrated).write(work / "float32")
    card = card.model_copy(update=calibrated)
    card.write(model)

    validated, tested = screen_examples(model, validation), screen_examples(model, test)
    measured = {
        "validation": figures(validated),
        "validation_float32": figures(screen_examples(work / "float32", validation)),
        "test": figures(tested),
    }
    card.model_copy(update={"figures": measured}).write(model)
    write_predictions(out / "validation.csv", validated)
    write_predictions(out / "predictions.csv", tested)
    evaluate(out / "predictions.csv", out=out, by=["source"], overwrite=True)
    return model


def _threshold(diseased: Scored, sensitivity: float) -> float:
    chances = [result.p_referable or 1.0 for _, result in diseased]
    # Never above even odds: an eye that is more likely diseased than not is referred.
    return min(0.5, float(np.quantile(chances, 1 - sensitivity, method="lower")))
