"""The `pretrain` command."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given
from retinakit.cli.predict import Images
from retinakit.cli.train import Backbone, Device, Slices


def pretrain(
    context: typer.Context,
    paths: Images,
    out: Out,
    image: ImageColumns = None,
    images: ImageFolder = None,
    method: Annotated[
        str | None, typer.Option(help="mae (the default), simclr, swav, dino or moco.")
    ] = None,
    backbone: Backbone = None,
    epochs: Annotated[int | None, typer.Option(help="Default: the paper's.", metavar="N")] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random weights.")
    ] = False,
    size: Annotated[int | None, typer.Option(help="In pixels. Default: the backbone's.")] = None,
    batch: Annotated[int | None, typer.Option(help="Images a step, over all processes.")] = None,
    accumulate: Annotated[
        int | None, typer.Option(help="Passes a step. Default: as few as memory allows.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Of new weights, order and views.")] = None,
    recipe: Annotated[
        Path | None, typer.Option(help="A TOML file of changes to the method's settings.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(help="The column for the neighbour monitor.", metavar="COL")
    ] = None,
    slices: Slices = "middle",
    cache: Annotated[
        Path | None, typer.Option(help="Keep the preprocessed images here.", metavar="DIR")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Pretrain a backbone on unlabelled images. Run it again to go on after an interruption."""
    result = retinakit.pretrain(**given(context), say=typer.echo)
    if result.problems:
        typer.echo(f"Skipped {len(result.problems):,}: see {out / 'skipped.csv'}.", err=True)
    typer.echo(f"Pretrained on {result.images:,} images. Use it with --backbone {out}")
    raise typer.Exit(1 if result.problems else 0)
