import retinakit
from retinakit.cli.options import Out, Overwrite, Scheduler
from retinakit.cli.predict import Images, conclude
from retinakit.cli.train import Backbone, Slices


def embed(
    paths: Images,
    out: Out,
    backbone: Backbone = None,
    slices: Slices = "middle",
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Turn images into features, by default with the bundled fundus encoder."""
    written = retinakit.embed(
        paths,
        out=out,
        backbone=backbone or "bundled",
        slices=slices,
        overwrite=overwrite,
        scheduler=scheduler,
    )
    conclude(written)
