import retinakit
from retinakit.cli.options import Out, Overwrite
from retinakit.cli.predict import Images, conclude
from retinakit.cli.train import Backbone, Slices


def embed(
    paths: Images,
    out: Out,
    backbone: Backbone = None,
    slices: Slices = "middle",
    overwrite: Overwrite = False,
) -> None:
    """Turn images into features, by default with the bundled fundus encoder."""
    chosen = backbone or "bundled"
    conclude(retinakit.embed(paths, out=out, backbone=chosen, slices=slices, overwrite=overwrite))
