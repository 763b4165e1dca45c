"""The command `retinakit embed`."""

import retinakit
from retinakit.cli.options import ImageColumns, ImageFolder, Out, Overwrite, Scheduler
from retinakit.cli.predict import Images, conclude
from retinakit.cli.train import Backbone, Device, Slices


def embed(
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
    written = retinakit.embed(
        paths,
        out=out,
        backbone=backbone or "bundled",
        image=image or (),
        images=images,
        slices=slices,
        device=device,
        overwrite=overwrite,
        scheduler=scheduler,
    )
    conclude(written)
