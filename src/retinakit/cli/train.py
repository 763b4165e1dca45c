"""The `train` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given

Slices = Annotated[Literal["middle", "all"], typer.Option(help="Which slices of OCT volumes.")]
Backbone = Annotated[
    str | None,
    typer.Option(help="A timm name, a short name, a checkpoint or a model folder.", metavar="B"),
]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, cuda, cuda:1 or mps. Default: a GPU if there is one.", metavar="NAME"),
]


def train(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A table of images and labels, or class folders.")],
    out: Out,
    label: Annotated[
        list[str] | None,
        typer.Option(help="The label column; repeat it for multi-label.", metavar="COL"),
    ] = None,
    image: ImageColumns = None,
    images: ImageFolder = None,
    task: Annotated[
        str | None,
        typer.Option(help="binary, multiclass, multilabel, ordinal, regression or segmentation."),
    ] = None,
    backbone: Backbone = None,
    recipe: Annotated[
        str,
        typer.Option(
            help="default, frozen, retfound, cen, nine-model, screening, segmentation or a file."
        ),
    ] = "default",
    minutes: Annotated[
        float | None, typer.Option(help="Time budget (default recipe: 10). 0 fits the head alone.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(help="Predict every row by cross-validation.", metavar="K")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Of the split and of training.")] = None,
    mapping: Annotated[
        Path | None, typer.Option(help="For --recipe screening: what your labels mean.")
    ] = None,
    slices: Slices = "middle",
    cache: Annotated[
        Path | None, typer.Option(help="Share crops and features between runs.", metavar="DIR")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on your own labels. Run it again to go on after an interruption."""
    retinakit.train(**given(context), say=typer.echo)
    typer.echo(f"Written to {out}.")
