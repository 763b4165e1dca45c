"""The `benchmark` command."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given
from retinakit.cli.train import Device


def benchmark(
    context: typer.Context,
    study: Annotated[Path, typer.Argument(help="A TOML file, or the name of a bundled study.")],
    out: Out,
    data: Annotated[
        Path | None, typer.Option(help="A table or class folders, in place of the study's.")
    ] = None,
    image: ImageColumns = None,
    images: ImageFolder = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(help="Images to pretrain on, in place of the study's.")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train and compare backbones. Run it again to go on after an interruption."""
    result = retinakit.benchmark(**given(context), say=typer.echo)
    typer.echo(f"{result}\nWritten to {out}.")
    raise typer.Exit(1 if result.failed else 0)
