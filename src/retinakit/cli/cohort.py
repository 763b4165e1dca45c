"""The `cohort` command."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given


def cohort(
    context: typer.Context,
    scans: Annotated[Path, typer.Argument(help="A table with image, patient and date.")],
    events: Annotated[Path, typer.Argument(help="A table with patient, code and date.")],
    codes: Annotated[
        list[str], typer.Option(help="The outcome's code prefixes, as I50 or I63-I64,G45.")
    ],
    horizon: Annotated[str, typer.Option(help="How far ahead to look, as 3y, 18m or 90d.")],
    out: Out,
    image: ImageColumns = None,
    images: ImageFolder = None,
    eye: Annotated[str, typer.Option(help="The eye to use: left, right or either.")] = "left",
    fellow_eye: Annotated[
        bool, typer.Option("--fellow-eye", help="Predict the second eye once the first has it.")
    ] = False,
    exclude_codes: Annotated[
        list[str] | None, typer.Option(help="Leave out patients who had these by the scan.")
    ] = None,
    study_end: Annotated[
        str | None, typer.Option(help="The date to which diagnoses are complete.", metavar="DATE")
    ] = None,
    controls_per_case: Annotated[
        int | None, typer.Option(help="Match this many controls by age. Default: keep all.")
    ] = None,
    max_age_gap: Annotated[float, typer.Option(help="Years between a case and its control.")] = 2.0,
    splits_from: Annotated[
        Path | None, typer.Option(help="An earlier cohort.csv, whose patients keep their split.")
    ] = None,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Build a dataset for predicting a later diagnosis."""
    summary = retinakit.cohort(**given(context))
    typer.echo(f"{summary}\nWritten to {out}.")
