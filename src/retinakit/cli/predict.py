from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import retinakit
from retinakit.cli.options import Out, Overwrite
from retinakit.cli.train import Slices

if TYPE_CHECKING:
    from retinakit.workflows.predict_inputs import Written

Images = Annotated[list[Path], typer.Argument(help="Images, volumes, folders or tables.")]

_PROBLEMS_SHOWN = 20


def predict(
    model: Annotated[str, typer.Argument(help="A model folder, or the word bundled.")],
    paths: Images,
    out: Out,
    slices: Slices = "middle",
    overwrite: Overwrite = False,
) -> None:
    """Apply a trained model to new images."""
    conclude(retinakit.predict(model, paths, out=out, slices=slices, overwrite=overwrite))


def conclude(written: "Written") -> None:
    for image, problem in written.problems[:_PROBLEMS_SHOWN]:
        typer.echo(f"{image}: {problem}", err=True)
    typer.echo(str(written))
    raise typer.Exit(1 if written.problems else 0)
