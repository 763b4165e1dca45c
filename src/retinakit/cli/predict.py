"""The `predict` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, Scheduler, given
from retinakit.cli.train import Slices

if TYPE_CHECKING:
    from retinakit.runs.scans import Written

Images = Annotated[list[Path], typer.Argument(help="Images, volumes, folders or tables.")]

_PROBLEMS_SHOWN = 20


def predict(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A model folder, bundled or bundled-measuring.")],
    paths: Images,
    out: Out,
    image: ImageColumns = None,
    images: ImageFolder = None,
    slices: Slices = "middle",
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Apply a trained model to new images."""
    conclude(retinakit.predict(**given(context)))


def conclude(written: "Written") -> None:
    """Print a table's problems and summary, and exit with 1 if it has any."""
    show_problems(written.problems, written.path.name if written.path else "the table")
    typer.echo(str(written))
    raise typer.Exit(1 if written.problems else 0)


def show_problems(problems: list[tuple[str, str]], table: str) -> None:
    """Print the first problems, and say which `table` has the rest."""
    for image, problem in problems[:_PROBLEMS_SHOWN]:
        typer.echo(f"{image}: {problem}", err=True)
    if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
        typer.echo(f"... and {more} more: see the reason column of {table}.", err=True)
