"""The `explain` command."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.attribution.choices import DEFAULT_MAX_SIDE, DEFAULT_STEPS, AttributionMethod
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, given
from retinakit.cli.predict import Images, conclude
from retinakit.cli.train import Device, Slices


def explain(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A model folder, or the word bundled.")],
    paths: Images,
    out: Out,
    method: Annotated[
        AttributionMethod | None,
        typer.Option(help="Default: expected-gradients."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", help="Repeat it for several. Default: those predicted.", metavar="NAME"
        ),
    ] = None,
    background: Annotated[
        list[Path] | None,
        typer.Option(
            help="Pictures for deepshap and expected-gradients to compare with. "
            "Default: blurred copies of each input.",
            metavar="PATH",
        ),
    ] = None,
    steps: Annotated[
        int, typer.Option(help="For expected-gradients: more add up better, and take longer.")
    ] = DEFAULT_STEPS,
    max_side: Annotated[
        int, typer.Option(help="Larger pictures are drawn reduced to so many pixels.")
    ] = DEFAULT_MAX_SIDE,
    image: ImageColumns = None,
    images: ImageFolder = None,
    slices: Slices = "middle",
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw heatmaps of what a model's answers rest on."""
    conclude(retinakit.explain(**given(context)))
