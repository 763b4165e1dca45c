"""Make the real commands quick: tiny networks, short recipes and blank plots."""

import importlib
import pkgutil
import sys
import tomllib

import retinakit
from retinakit.models.card import BUNDLED
from retinakit.training.backbones.catalogue import Backbone, find_backbone
from tests.training.tiny_screener import write_tiny_screener
from tests.training.toy import SIZE

_MOST = {"epochs": 1, "warm_up_epochs": 0, "batch": 8, "folds": 2, "decoder_depth": 1, "size": SIZE}
_FIRST_ONLY = ("backbones", "seeds", "fractions")


def shrink_everything(patch, screener_folder):
    # All are imported first, or one imported later would keep its stand-ins after the tests.
    for module in pkgutil.walk_packages(retinakit.__path__, "retinakit."):
        if ".migrations." not in module.name:  # Alembic's scripts run on import
            importlib.import_module(module.name)
    _replace_everywhere(patch, "BUNDLED", BUNDLED, write_tiny_screener(screener_folder))
    _replace_everywhere(patch, "find_backbone", find_backbone, _tiny_backbone)
    loads = tomllib.loads
    patch.setattr("tomllib.loads", lambda text, **options: _shortened(loads(text, **options)))
    patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def _replace_everywhere(patch, name, real, stand_in):
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("retinakit.") and vars(module).get(name) is real:
            patch.setattr(module, name, stand_in)


def _tiny_backbone(name, **_):
    """The name must still be one that the real function knows."""
    real = find_backbone(name, pretrained=False)
    if real.weights is not None:
        return real
    if real.architecture.startswith("vit"):
        return Backbone(name, "test_vit", SIZE, {"depth": 1}, pretrained=False)
    return Backbone(name, "test_resnet", SIZE, pretrained=False)


def _shortened(value, key=""):
    if isinstance(value, dict):
        return {name: _shortened(each, name) for name, each in value.items()}
    if key == "sizes":
        return [SIZE]
    if isinstance(value, list):
        return [_shortened(each) for each in (value[:1] if key in _FIRST_ONLY else value)]
    return min(value, _MOST[key]) if key in _MOST and not isinstance(value, str) else value
