"""The `calibrate` command."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.evaluate import Label, Positive, Target, Truth
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given


def calibrate(
    context: typer.Context,
    predictions: Annotated[Path, typer.Argument(help="The model's predictions or results.")],
    out: Out,
    truth: Truth = None,
    model: Annotated[
        Path | None,
        typer.Option(help="The model that made the table, if it is not found.", metavar="DIR"),
    ] = None,
    label: Label = None,
    target: Target = None,
    sensitivity: Annotated[float, typer.Option(help="The share of cases to flag.")] = 0.95,
    coverage: Annotated[
        float, typer.Option(help="How often a conformal set holds the true class.")
    ] = 0.9,
    positive: Positive = None,
    image: ImageColumns = None,
    images: ImageFolder = None,
    overwrite: Overwrite = False,
) -> None:
    """Tune a model's probabilities and thresholds to labelled photographs."""
    result = retinakit.calibrate(**given(context))
    typer.echo(f"{result}\nWritten to {result.model}.")
