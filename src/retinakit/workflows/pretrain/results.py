"""What a finished pretraining run leaves: the backbone, its history and its report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from retinakit.imaging.crop import resized
from retinakit.imaging.pixels import RGB
from retinakit.reports.document import DOCUMENT_FILES, write_document
from retinakit.reports.pretraining import (
    MONITORED,
    features_section,
    loss_section,
    reconstruction_section,
)
from retinakit.tables.spreadsheet import write_table
from retinakit.training.backbones.catalogue import Backbone
from retinakit.training.backbones.folder import (
    DECODER,
    ENCODER,
    RECORD,
    BackboneRecord,
    write_backbone,
)
from retinakit.training.pretraining.mae import MaskedAutoencoder
from retinakit.training.pretraining.method import PretrainingMethod
from retinakit.training.pretraining.pictures import unpacked
from retinakit.training.pretraining.plan import StepPlan
from retinakit.training.pretraining.recipe import PretrainingRecipe
from retinakit.training.pretraining.session import History, Session
from retinakit.workflows.pretrain.cache import Cached

SKIPPED, HISTORY = "skipped.csv", "history.csv"
OUTPUTS = (RECORD, ENCODER, DECODER, HISTORY, SKIPPED, *DOCUMENT_FILES)

_RECONSTRUCTED = 6


def description(
    recipe: PretrainingRecipe, method: PretrainingMethod, plan: StepPlan, images: int
) -> str:
    """The method, the data and the plan, for the terminal and the report."""
    start = "its own weights" if recipe.pretrained else "random weights"
    how = method.views.preprocessing
    kind = "fundus photographs" if how.crops_field else "whole pictures"
    return (
        f"{method.summary()} on {recipe.backbone}, from {start}: {images:,} {kind} at {how.size} "
        f"px. {recipe.epochs:,} epoch(s) of {plan.steps_per_epoch:,} step(s), each of "
        f"{plan.batch:,} images in {plan.passes} pass(es); peak learning rate "
        f"{plan.learning_rate:.2g}."
    )


def write_skipped(folder: Path, skipped: Sequence[tuple[str, str]]) -> None:
    """Write skipped.csv, with each unreadable image and its reason."""
    rows = ({"image": image, "reason": reason} for image, reason in skipped)
    write_table(folder / SKIPPED, ["image", "reason"], rows)


def write_results(
    folder: Path, session: Session, start: Backbone, cached: Cached, history: History, run: str
) -> None:
    """Write the backbone, history.csv, skipped.csv and the report."""
    method, plan, recipe = session.method, session.plan, session.recipe
    losses, checks, notes = *history, cached.notes
    write_skipped(folder, cached.skipped)
    collapsed = method.collapsed_loss(plan.per_pass)
    record = BackboneRecord(
        architecture=start.architecture,
        options=method.options,
        preprocessing=method.views.preprocessing.model_copy(update={"zoom": 1.0}),
        training_data=start.training_data | cached.sources,
        recipe=recipe.model_dump(mode="json") | {"plan": asdict(plan)},
        figures={"collapsed_loss": collapsed, **checks[max(checks)]},
        run=run,
    )
    rows = (
        {"step": step, "epoch": f"{step / plan.steps_per_epoch:.6g}", "loss": loss}
        | {name: checks.get(step, {}).get(name) for name in MONITORED}
        for step, loss in enumerate([None, *losses])
    )
    write_table(folder / HISTORY, ["step", "epoch", "loss", *MONITORED], rows)

    sections = [loss_section(losses, plan.steps_per_epoch, collapsed)]
    if sample := cached.sample.numbers:
        by_epoch = {step / plan.steps_per_epoch: figures for step, figures in checks.items()}
        sections.append(features_section(by_epoch, len(sample), Counter(cached.sample.labels)))
    if isinstance(method, MaskedAutoencoder):
        shown = (sample or cached.numbers.tolist())[:_RECONSTRUCTED]
        pictures = _reconstructions(method, session.pictures.jpegs(shown))
        sections.append(reconstruction_section(pictures, normalised=method.normalised_targets))
    if cached.skipped:
        notes = [*notes, f"Skipped {len(cached.skipped):,} unreadable image(s): see {SKIPPED}."]
    lead = description(recipe, method, plan, len(cached.numbers))
    write_document(folder, "Pretraining", lead, notes, sections)
    write_backbone(folder, record, method.kept())


def _reconstructions(method: MaskedAutoencoder, jpegs: Sequence[bytes]) -> Iterable[Sequence[RGB]]:
    how = method.views.preprocessing
    whole = how.model_copy(update={"zoom": 1.0})
    originals = np.stack([whole.inputs(resized(unpacked(x), how.size)) for x in jpegs])
    noise = np.random.default_rng(0).random((len(jpegs), method.views.patches), np.float32)
    device = method.network.mean.device
    batch = {"large": torch.tensor(originals).to(device), "noise": torch.tensor(noise).to(device)}
    shown, filled = (pictures.cpu().numpy() for pictures in method.reconstruct(batch))
    return zip(originals[:, 0].clip(0, 255).astype(np.uint8), shown, filled, strict=True)
