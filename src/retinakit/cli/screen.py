"""The `screen` command."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Model, Out, Overwrite, Scheduler, given
from retinakit.cli.predict import show_problems


def screen(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(help="Photographs, folders or tables.")],
    out: Out,
    model: Model = None,
    pattern: Annotated[
        str | None,
        typer.Option(help='Read ids from paths, as in "{site}/{date}/{patient}_{eye}_{field}".'),
    ] = None,
    image: ImageColumns = None,
    images: ImageFolder = None,
    fields_per_eye: Annotated[
        int, typer.Option(help="Graded views of each eye needed to clear a patient.")
    ] = 1,
    retinopathy_only: Annotated[
        bool,
        typer.Option(
            "--retinopathy-only",
            help="Refer for diabetic retinopathy and urgent findings; only report the others.",
        ),
    ] = False,
    report: Annotated[bool, typer.Option(help="Write report.html and patients.xlsx.")] = True,
    wording: Annotated[
        Path | None, typer.Option(help="The clinic's own words and deadlines, in TOML.")
    ] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Turn fundus photographs into findings and referrals."""
    summary = retinakit.screen(**given(context))
    show_problems(summary.problems, "results.csv")
    show_problems(summary.held_back, "patients.csv")
    for line in summary.remarks:
        typer.echo(line, err=True)
    typer.echo(f"{summary}\nWritten to {out}. Research software, not a medical device.")
    raise typer.Exit(1 if summary.failed else 0)
