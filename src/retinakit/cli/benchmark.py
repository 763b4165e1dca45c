from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import Out, Overwrite


def benchmark(
    study: Annotated[Path, typer.Argument(help="A TOML file, or the name of a bundled study.")],
    out: Out,
    data: Annotated[
        Path | None, typer.Option(help="A table or class folders, in place of the study's.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(help="Images to pretrain on, in place of the study's.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train and compare backbones. Run it again to go on after an interruption."""
    result = retinakit.benchmark(
        study, out=out, data=data, unlabelled=unlabelled or (), overwrite=overwrite, say=typer.echo
    )
    typer.echo(f"{result}\nWritten to {out}.")
    raise typer.Exit(1 if result.failed else 0)
