"""Pretraining at toy size, from random weights."""

from pathlib import Path
from unittest.mock import patch

from retinakit.training.pretraining.recipe import read_pretraining_recipe
from retinakit.workflows.pretrain.run import PretrainingRequest, carry_out
from tests.training.toy import read

METHODS = ("mae", "simclr", "swav", "dino", "moco")


def tiny(method="mae", **changes):
    settings = {"method": method, "backbone": "test_vit", "pretrained": False, "size": 48}
    settings |= {"epochs": 1, "batch": 8, "monitored": 0, "modality": "fundus"}
    settings |= {"decoder_depth": 1} if method == "mae" else {"hidden": 32, "outputs": 16}
    if method in ("simclr", "swav"):
        settings |= {"backbone": "test_resnet", "adamw_below": 0}
    if method in ("swav", "dino"):
        settings["views"] = {"small": 2}
    return read_pretraining_recipe(settings | changes)


def run(data, out, recipe, **options):
    """Without plots, which would take longer than the training."""
    with patch("matplotlib.figure.Figure.savefig"):
        return carry_out(PretrainingRequest([Path(data)], Path(out), **options), recipe)


def losses(out):
    return read(Path(out, "history.csv"))["loss"][1:].astype(float).tolist()
