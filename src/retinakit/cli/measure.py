"""`retinakit measure`."""

from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, Scheduler, given
from retinakit.cli.predict import conclude


def measure(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(help="Photographs, folders or tables.")],
    out: Out,
    masks: Annotated[bool, typer.Option("--masks", help="Write each mask as a PNG.")] = False,
    image: ImageColumns = None,
    images: ImageFolder = None,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure vessels, the disc and cup, and lesions."""
    conclude(retinakit.measure(**given(context)))
