"""What `explain` offers. The command line reads it without importing PyTorch."""

from typing import Literal, TypeAlias

from retinakit.errors import RetinakitError

AttributionMethod: TypeAlias = Literal[
    "cam", "grad-cam", "relprop", "deepshap", "expected-gradients"
]

TITLES: dict[AttributionMethod, str] = {
    "cam": "Modified CAM",
    "grad-cam": "Grad-CAM",
    "relprop": "RELPROP",
    "deepshap": "DeepSHAP",
    "expected-gradients": "Expected gradients",
}
# These share out a score's difference from reference pictures, so their maps have both signs.
ADDITIVE: tuple[AttributionMethod, ...] = ("deepshap", "expected-gradients")
# The first that fits is the default. DeepSHAP found lesions best on a ResNet, and Grad-CAM on a
# transformer, where RELPROP did no better than marking the centre.
PREFERRED: tuple[AttributionMethod, ...] = ("deepshap", "grad-cam", "expected-gradients")

REGRESSION_TARGET = "value"
DEFAULT_STEPS = 8
DEFAULT_MAX_SIDE = 1024


class UnfitMethodError(RetinakitError):
    """A method is not defined for a network. The message offers one that is."""
