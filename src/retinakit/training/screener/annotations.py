"""What is known of a training photograph: its publishers' marks, and a teacher's for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.clinical.identity import Eye
from retinakit.clinical.probabilities import sigmoid
from retinakit.datasets.masks import cropped_marks
from retinakit.datasets.sources import Example
from retinakit.imaging.crop import resized
from retinakit.imaging.pixels import RGB
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.screening.disc import filled
from retinakit.screening.screener import Screener

PLANE_SIDE = 128
_MILD_RETINOPATHY = CONDITION_IDS.index("0.3")


@dataclass(frozen=True)
class Annotation:
    """Places are shares of the cropped field's side. What is missing is left out of the loss."""

    planes: dict[str, NDArray[np.uint8]] = field(default_factory=dict)
    """`disc`, `red` and `bright`, each (128, 128) in 0..255."""
    fovea: NDArray[np.floating] | None = None
    eye: Eye | None = None
    logits: NDArray[np.floating] | None = None
    """The teacher's."""


def annotate(
    examples: Sequence[Example], crops: NDArray[np.uint8], teacher: Screener | None
) -> list[Annotation]:
    """Annotate each example, whose cropped field is its row of `crops`."""

    def annotation_at(row: int) -> Annotation:
        return corrected(_guessed(teacher, crops[row]) if teacher else Annotation(), examples[row])

    rows = range(len(examples))
    return list(track(map_in_order(annotation_at, rows), "Annotating", len(rows)))


def _guessed(teacher: Screener, crop: RGB) -> Annotation:
    outputs = teacher.network(resized(crop, teacher.network.size))
    planes = {
        kind: (255 * sigmoid(cv2.resize(logits, (PLANE_SIDE, PLANE_SIDE)))).astype(np.uint8)
        for kind, logits in zip(("red", "bright"), outputs.lesions, strict=True)
    }
    if outputs.disc is not None:
        planes["disc"] = filled(outputs.disc, PLANE_SIDE)
    eye = outputs.eye if outputs.eye_is_certain else None
    return Annotation(planes, outputs.fovea, eye, outputs.logits)


def corrected(guess: Annotation, example: Example) -> Annotation:
    """A teacher's annotation, overruled by whatever the example's publishers recorded."""
    planes, fovea = dict(guess.planes), guess.fovea
    if example.evidence.referable is False:
        # What a teacher marks in a healthy eye is dust or a reflection.
        clean = ["bright"] if example.evidence.named[_MILD_RETINOPATHY] else ["red", "bright"]
        planes |= dict.fromkeys(clean, np.zeros((PLANE_SIDE, PLANE_SIDE), np.uint8))
    if example.masks or example.fovea:
        marks = cropped_marks(example, 4 * PLANE_SIDE)
        fovea = fovea if marks.fovea is None else marks.fovea
        for kind, mask in marks.masks.items():
            # A lesion of a few pixels still fills its cell.
            grown = mask if kind == "disc" else cv2.dilate(mask, np.ones((4, 4), np.uint8))
            small = cv2.resize(grown, (PLANE_SIDE, PLANE_SIDE), interpolation=cv2.INTER_AREA)
            planes[kind] = np.asarray(small, np.uint8)
    return Annotation(planes, fovea, example.eye or guess.eye, guess.logits)
