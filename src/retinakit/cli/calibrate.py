from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.evaluate import Images, Label, Positive, Truth
from retinakit.cli.options import Model, Out, Overwrite


def calibrate(
    predictions: Annotated[Path, typer.Argument(help="The model's predictions or results.")],
    out: Out,
    truth: Truth = None,
    model: Model = None,
    label: Label = None,
    sensitivity: Annotated[float, typer.Option(help="Of the operating point.")] = 0.95,
    coverage: Annotated[float, typer.Option(help="Of each class by conformal sets.")] = 0.9,
    positive: Positive = None,
    images: Images = None,
    overwrite: Overwrite = False,
) -> None:
    """Tune a model's probabilities and thresholds to labelled photographs."""
    result = retinakit.calibrate(
        predictions,
        out=out,
        truth=truth,
        model=model,
        label=label,
        sensitivity=sensitivity,
        coverage=coverage,
        positive=positive or (),
        images=images,
        overwrite=overwrite,
    )
    typer.echo(f"{result}\nWritten to {result.model}.")
