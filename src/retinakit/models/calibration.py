"""What was fitted to a model's predictions after training."""

from pydantic import Field, PositiveFloat

from retinakit.settings import Settings


class Calibration(Settings):
    temperature: PositiveFloat = 1.0
    """Divides the logits."""
    thresholds: dict[str, float] = Field(default_factory=dict)
    """By class, or `referable` for a screener. A probability at the threshold is positive."""
