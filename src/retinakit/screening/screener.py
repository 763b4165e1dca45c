"""From a photograph to findings."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from retinakit.clinical.conditions import CONDITION_IDS, DISC_CLASS
from retinakit.clinical.diabetic import read_diabetic
from retinakit.clinical.grading import Grade, Note, Status, grade
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.probabilities import Probabilities, sigmoid
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.crop import CroppedField, load_field
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.field import Field
from retinakit.imaging.formats import SEVERAL_PICTURES
from retinakit.imaging.pixels import RGB
from retinakit.imaging.quality import assess
from retinakit.models.card import BUNDLED, Card
from retinakit.screening.disc import Disc
from retinakit.screening.heat import heat_of
from retinakit.screening.looks import Looks, Sighting
from retinakit.screening.result import Result

# Log-odds of a side: enough to name the eye, and enough to contradict a name.
_SURE_OF_SIDE, _CERTAIN_OF_SIDE = 0.5, 3.0
_DISC_IN_QUESTION = 0.15
_PER_LANDMARK = 2.25


class Screener:
    """Screens colour fundus photographs for 39 conditions. Safe to share between threads."""

    def __init__(
        self, model: str | os.PathLike[str] | None = None, *, concurrent: bool = False
    ) -> None:
        """`model` is a model folder; set `concurrent` when several threads will call `screen`."""
        folder = BUNDLED if model is None else Path(model)
        self.card = Card.read(folder)
        if self.card.task != "screening" or self.card.judgement is None:
            raise RetinakitError(f"{folder} is a {self.card.task} model, not a screening model.")
        self.judgement = self.card.judgement
        self.looks = Looks(folder, self.card, concurrent=concurrent)

    def screen(
        self, photograph: ImageSource, *, name: str | None = None, identity: Identity | None = None
    ) -> Result:
        """Screen a path, a file's bytes or an RGB array; what cannot be read gets `error`.

        DICOM tags fill whatever `identity` leaves empty, and then the picture tells the eye.
        """
        if name is None:
            name = "" if isinstance(photograph, bytes | np.ndarray) else os.fspath(photograph)
        identity = identity or Identity()
        try:
            cropped = load_field(photograph, self.looks.side)
        except UnreadableImageError as error:
            return Result(name, identity, Grade(Status.ERROR), error=str(error))
        identity = identity.completed_by(cropped.identity)
        result = self._judge(name, identity, cropped)
        if cropped.identity.eye not in (None, identity.eye):
            # Guessing could clear an eye that was never photographed.
            return replace(result, identity=replace(identity, eye=None)).noting(Note.EYE_CONFLICT)
        return result

    def examine(self, square: RGB, seen: Sighting) -> Sighting:
        """Follow a first look with whichever others this photograph needs."""
        chances = Probabilities.from_logits(self.judgement.logits(seen.logits, seen.clues))
        if self.judgement.in_doubt(chances):
            seen = self.looks.second(square, seen)
            chances = Probabilities.from_logits(self.judgement.logits(seen.logits, seen.clues))
        if chances.classes[DISC_CLASS] >= _DISC_IN_QUESTION:
            seen = self.looks.at_disc(square, seen)
        return seen

    @property
    def calibration_columns(self) -> tuple[str, ...]:
        """What `calibrate` adds to results.csv."""
        return ("conformal_set", "fitted") if self.card.calibration.conformal else ()

    def calibration_cells(self, result: Result, file: Path) -> dict[str, str | bool]:
        """Only a graded photograph has a set. `evaluate` refuses a `fitted` one as a test."""
        calibration, members = self.card.calibration, None
        if result.status is Status.GRADED and result.p_referable is not None:
            members = calibration.screening_set(result.p_referable, result.probabilities)
        return {"conformal_set": ";".join(members or ()), "fitted": calibration.was_fitted_on(file)}

    def _judge(self, name: str, identity: Identity, cropped: CroppedField) -> Result:
        if cropped.field is None:
            return Result(name, identity, Grade(Status.NOT_FUNDUS, notes=(Note.BLANK,)))
        if not cropped.field.alone:  # grading one would pass over disease in the other
            return Result(name, identity, Grade(Status.ERROR), error=SEVERAL_PICTURES)
        quality = assess(cropped)
        in_scope = quality.fundus_like and not cropped.other_view
        seen = self.looks.first(cropped.square) if in_scope else None
        if seen is None or _foreignness(seen, cropped.field) > self.judgement.foreign:
            rejected = Grade(Status.NOT_FUNDUS, notes=(Note.NOT_COLOUR_FUNDUS,))
            return Result(name, identity, rejected, picture=cropped.square)
        seen, calibration = self.examine(cropped.square, seen), self.card.calibration
        logits = self.judgement.logits(seen.logits, seen.clues)
        chances = Probabilities.from_logits(logits, calibration.temperature)
        threshold = calibration.thresholds["referable"]
        verdict = grade(chances, threshold, quality.faults, clouded=seen.clues["clouded"] > 0)
        result = Result(
            name,
            identity,
            verdict,
            quality=quality.score,
            p_referable=chances.referable,
            probabilities=dict(zip(CONDITION_IDS, chances.conditions.tolist(), strict=True)),
            diabetic=read_diabetic(verdict, chances, float(sigmoid(seen.clues["oedema"]))),
            disc=None if seen.disc is None else Disc(seen.disc, cropped.in_photograph(seen.disc)),
            picture=cropped.square,
            heat=heat_of(seen, verdict, chances.referable),
        )
        return _sided(result.noting(*quality.remarks), seen)


def _foreignness(seen: Sighting, field: Field) -> float:
    """A picture with no round rim has more to prove, and still more if it shows no disc."""
    lacking = 0 if field.has_rim else 1 + (seen.disc is None)
    return seen.clues["foreign"] + _PER_LANDMARK * lacking


def _sided(result: Result, seen: Sighting) -> Result:
    pictured = Eye.RIGHT if seen.clues["right_eye"] > 0 else Eye.LEFT
    # With no disc in view, there is little to go by.
    sureness = abs(seen.clues["right_eye"]) / (2 if seen.disc is None else 1)
    if result.identity.eye is None and sureness >= _SURE_OF_SIDE:
        return replace(result, identity=replace(result.identity, eye=pictured), eye_inferred=True)
    if result.identity.eye not in (None, pictured) and sureness >= _CERTAIN_OF_SIDE:
        return result.noting(Note.OTHER_EYE)
    return result
