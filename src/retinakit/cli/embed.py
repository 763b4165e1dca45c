"""The `embed` command."""

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, Scheduler, given
from retinakit.cli.predict import Images, conclude
from retinakit.cli.train import Backbone, Device, Slices


def embed(
    context: typer.Context,
    paths: Images,
    out: Out,
    backbone: Backbone = None,
    image: ImageColumns = None,
    images: ImageFolder = None,
    slices: Slices = "middle",
    device: Device = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Turn images into features, by default with the bundled fundus encoder."""
    conclude(retinakit.embed(**given(context)))
