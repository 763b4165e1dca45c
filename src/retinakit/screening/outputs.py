"""What a screener's network says of one photograph."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Note
from retinakit.clinical.identity import Eye
from retinakit.screening.disc import Outline


@dataclass(frozen=True)
class ScreenerOutputs:
    """A network's answers, before any threshold for disease is applied."""

    logits: NDArray[np.floating]
    """(30 + 39,)"""
    features: NDArray[np.float32]
    maps: NDArray[np.float32]
    """(30 + 39, rows, columns) class activation maps."""
    lesions: NDArray[np.float32]
    """(2, rows, columns) log-odds of red lesions and of bright ones."""
    oedema: float
    """The probability of macular oedema, if there is diabetic retinopathy."""
    clouded: bool
    """Whether any blur looks like the eye's own, and not the operator's."""
    eye: Eye | None
    eye_is_certain: bool
    """Whether the side is sure enough to contradict a label."""
    refusal: Note | None
    """Why the picture is not one to grade."""
    disc: Outline | None
    fovea: NDArray[np.floating] | None = None
    """x and y, as shares of the side."""
    disc_centred: bool = False
    faults: Mapping[Note, float] = field(default_factory=dict)
    """The probability of each reason to retake."""
