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
# It found lesions best on validation photographs, in benchmarks/explain.py, and fits any network.
DEFAULT_METHOD: AttributionMethod = "expected-gradients"

REGRESSION_TARGET = "value"
DEFAULT_STEPS = 2
DEFAULT_MAX_SIDE = 1024


class UnfitMethodError(RetinakitError):
    """A method is not defined for a network. The message offers one that is."""
