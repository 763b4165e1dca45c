from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import Out, Overwrite


def train(
    data: Annotated[Path, typer.Argument(help="One folder a source, each with a labels.csv.")],
    out: Out,
    recipe: Annotated[str, typer.Option(help="A recipe's name, such as bundled, or a TOML file.")],
    overwrite: Overwrite = False,
) -> None:
    """Train a model. Run it again to go on after an interruption."""
    model = retinakit.train(data, out=out, recipe=recipe, overwrite=overwrite)
    typer.echo(f"Written to {model}.")
