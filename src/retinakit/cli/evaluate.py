"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given

Truth = Annotated[
    Path | None, typer.Option(help="A table, or class folders, of true labels.", metavar="TABLE")
]
Label = Annotated[str | None, typer.Option(help="The column of true labels.", metavar="COL")]
Target = Annotated[
    str | None,
    typer.Option(
        help="One question: a condition (10.0), a class, a flag (referable_dr) or dr_level.",
        metavar="NAME",
    ),
]
Positive = Annotated[
    list[str] | None,
    typer.Option(help="A label that counts as a case; repeat for several.", metavar="LABEL"),
]


def evaluate(
    context: typer.Context,
    predictions: Annotated[list[Path], typer.Argument(help="Tables; several are compared.")],
    out: Out,
    truth: Truth = None,
    label: Label = None,
    target: Target = None,
    positive: Positive = None,
    split: Annotated[str | None, typer.Option(help="Use only the rows of this split.")] = None,
    per: Annotated[str, typer.Option(help="Count per image, eye or patient.")] = "image",
    by: Annotated[
        list[str] | None, typer.Option(help="Break the figures down by a column.", metavar="COL")
    ] = None,
    readers: Annotated[
        list[str] | None,
        typer.Option("--reader", help="A column of a human reader's labels.", metavar="COL"),
    ] = None,
    prevalence: Annotated[
        float | None, typer.Option(help="Give predictive values at this prevalence, as 0.05.")
    ] = None,
    correction: Annotated[str, typer.Option(help="holm or bonferroni.")] = "holm",
    validation: Annotated[
        list[Path] | None,
        typer.Option(help="Each table's validation table, to weight the soft vote by F1."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(help="The model that made the table, if it was calibrated.", metavar="DIR"),
    ] = None,
    image: ImageColumns = None,
    images: ImageFolder = None,
    pictures: Annotated[bool, typer.Option(help="Show the worst errors.")] = True,
    draws: Annotated[int, typer.Option(help="Bootstrap draws.")] = 1000,
    seed: Annotated[int, typer.Option(help="The bootstrap's seed.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Measure predictions against true labels, with intervals and paired tests."""
    result = retinakit.evaluate(**given(context))
    typer.echo(f"{result}\nWritten to {out}.")
