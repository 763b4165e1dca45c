"""The command `retinakit benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite
from retinakit.cli.train import Device


def benchmark(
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
    result = retinakit.benchmark(
        study,
        out=out,
        data=data,
        image=image or (),
        images=images,
        device=device,
        unlabelled=unlabelled or (),
        overwrite=overwrite,
        say=typer.echo,
    )
    typer.echo(f"{result}\nWritten to {out}.")
    raise typer.Exit(1 if result.failed else 0)
