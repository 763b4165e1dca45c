"""The `audit` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given

_PROBLEMS_SHOWN = 20


def audit(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A table, class folders or a folder of images.")],
    out: Out,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", help="A label column to compare; repeat for more.", metavar="COL"),
    ] = None,
    image: ImageColumns = None,
    images: ImageFolder = None,
    method: Annotated[
        Literal["pattern", "phash"],
        typer.Option(help="Match vessel patterns, or perceptual hashes within 8 bits."),
    ] = "pattern",
    overwrite: Overwrite = False,
) -> None:
    """Find copies, conflicting labels and leaks across splits."""
    summary = retinakit.audit(**given(context))
    for name, problem in summary.problems[:_PROBLEMS_SHOWN]:
        typer.echo(f"{name}: {problem}", err=True)
    typer.echo(f"{summary}\nWritten to {out}.")
    raise typer.Exit(1 if summary.problems else 0)
