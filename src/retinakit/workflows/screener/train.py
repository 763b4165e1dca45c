"""Train a screener from several labelled sources, as the bundled one was."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.sources import Example, read_examples
from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration
from retinakit.models.card import TrainingSource, model_folder
from retinakit.reports.model_card import as_figures, write_model_card
from retinakit.screening.screener import Screener
from retinakit.stats.fitting import fewest_cases, threshold_for
from retinakit.training.backbones.catalogue import find_backbone, rebuild_network
from retinakit.training.crops import cached_crops
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.screener.annotations import annotate
from retinakit.training.screener.fitting import fit_screener
from retinakit.training.screener.folder import write_screener
from retinakit.training.screener.network import ScreenerNetwork
from retinakit.workflows.screener import anatomy, diagnosis
from retinakit.workflows.screener.tables import REFERRAL, Scored, has_severe_dr, screen_examples

SCREENER_OUTPUTS = ("model", "model-card.md", "test", "validation")
_SEVERE_SENSITIVITY = 0.85


def train_from_sources(data: Path, folder: Path, recipe: ScreenerRecipe, *, work: Path) -> None:
    """Write a screener and its model card in `folder`. Test rows decide nothing."""
    training, validation, test = (examples_of(data, recipe, x) for x in ("train", "val", "test"))
    drawn = {name for name, source in recipe.sources.items() if source.share}
    if unused := drawn - {example.source for example in training}:
        raise RetinakitError(f"{data / min(unused)} has no rows whose split is train.")
    if not {True, False} <= {example.evidence.referable for example in validation}:
        raise RetinakitError(f"{data} needs val rows both with referable disease and without.")
    if not test:
        raise RetinakitError(f"{data} has no rows whose split is test.")

    network, architecture = starting_network(recipe)
    teacher = _teacher(recipe)
    crops = cached_crops([example.path for example in training], recipe.size, work)
    fit_screener(network, recipe, training, crops, annotate(training, crops, teacher), work)
    write_screener(
        network, folder / "model", name=recipe.name, architecture=architecture, size=recipe.size
    )
    complete_card(folder / "model", recipe, training, validation)
    write_results(folder, validation, test)


def examples_of(data: Path, recipe: ScreenerRecipe, split: str) -> list[Example]:
    """One split's rows. A source with no share gives test rows only."""
    sources = {k: v.columns for k, v in recipe.sources.items() if v.share or split == "test"}
    return read_examples(data, sources, recipe.mapping, split)


def starting_network(recipe: ScreenerRecipe) -> tuple[ScreenerNetwork, str]:
    """The network to train, and its encoder's architecture. A screener is taken over whole."""
    backbone = find_backbone(recipe.backbone, pretrained=recipe.pretrained)
    torch.manual_seed(recipe.seed)
    network = ScreenerNetwork(
        backbone.architecture,
        pretrained=False,
        drop_path=recipe.optimisation.drop_path,
        options=backbone.options,
    )
    folder = model_folder(recipe.backbone)
    if folder and isinstance(earlier := rebuild_network(folder), ScreenerNetwork):
        network.load_state_dict(earlier.state_dict())
    else:
        weights = backbone.network(1, recipe.size).encoder.state_dict()
        network.encoder.load_state_dict({x: weights[x] for x in network.encoder.state_dict()})
    return network, backbone.architecture


def _teacher(recipe: ScreenerRecipe) -> Screener | None:
    if recipe.teacher is None:
        return None
    return Screener(model_folder(recipe.teacher) or recipe.teacher, concurrent=True)


def complete_card(
    model: Path, recipe: ScreenerRecipe, training: Sequence[Example], validation: Sequence[Example]
) -> None:
    """Set the thresholds on the validation rows, and record what the model was trained on."""
    screener = Screener(model, concurrent=True)
    counts = Counter(example.source for example in training)
    cases = np.sum([example.evidence.conditions == 1 for example in training], axis=0)
    thresholds = _thresholds(screen_examples(screener, validation), recipe)
    changes = {
        "calibration": Calibration(thresholds=thresholds),
        "training_data": {
            name: TrainingSource(images=counts[name], credit=source.credit, terms=source.terms)
            for name, source in recipe.sources.items()
            if counts[name]
        },
        "training_cases": dict(zip(CONDITION_IDS, cases.tolist(), strict=True)),
        "recipe": recipe.model_dump(mode="json", exclude={"mapping", "sources"}),
    }
    screener.card.model_copy(update=changes).write(model)


def _thresholds(validation: Scored, recipe: ScreenerRecipe) -> dict[str, float]:
    """None is above even odds: what is more likely there than not is acted on."""
    diseased: dict[str, list[float]] = {}
    for example, result in validation:
        if example.evidence.referable and example.source in (
            recipe.threshold_sources or recipe.sources
        ):
            diseased.setdefault(example.source, []).append(REFERRAL.counted_score(result) or 0.0)
    healthy = [result.p_urgent or 0.0 for x, result in validation if x.evidence.referable is False]
    # Easy sources must not hide a hard one, so each has to reach the sensitivity on its own.
    lowest = [threshold_for(x, recipe.referral_sensitivity) for x in diseased.values()]
    urgent = float(np.quantile(healthy, recipe.urgent_specificity))
    thresholds = {"referable": min([*lowest, 0.5]), "urgent": float(np.clip(urgent, 0.1, 0.5))}
    # The line between moderate and severe is too fine for even odds to find most severe cases.
    severe = [result.probabilities.get("1.1", 0) for x, result in validation if has_severe_dr(x)]
    if len(severe) >= fewest_cases(_SEVERE_SENSITIVITY):
        thresholds["1.1"] = threshold_for(severe, _SEVERE_SENSITIVITY, 0.5)
    return thresholds


def write_results(folder: Path, validation: Sequence[Example], test: Sequence[Example]) -> None:
    """Measure the model in `folder`, and write its predictions tables and its model card."""
    screener = Screener(folder / "model", concurrent=True)
    checked = diagnosis.tables_of(screen_examples(screener, validation), folder / "validation")
    scored = screen_examples(screener, test)
    tables = [
        *diagnosis.tables_of(scored, folder / "test"),
        anatomy.recognition_table(scored),
        *anatomy.disc_table(scored),
        *anatomy.fovea_table(screener, test),
        *anatomy.heatmap_table(scored),
    ]
    figures = {"validation": as_figures(checked), "test": as_figures(tables)}
    card = screener.card.model_copy(update={"figures": figures})
    card.write(folder / "model")
    tables.append(diagnosis.conditions_table(scored, card, folder / "test"))
    untested = set(card.training_data) - {example.source for example in test}
    write_model_card(folder / "model-card.md", card, tables, diagnosis.only(checked, untested))
