"""From a photograph to findings."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.clinical.diabetic import read_diabetic
from retinakit.clinical.grading import Grade, Note, Status, grade
from retinakit.clinical.identity import Identity
from retinakit.clinical.probabilities import Probabilities
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.crop import CroppedField, load_field
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.formats import SEVERAL_PICTURES
from retinakit.imaging.quality import Quality, assess
from retinakit.models.card import BUNDLED, Card
from retinakit.screening.disc import Disc
from retinakit.screening.format1 import Format1Runner
from retinakit.screening.heat import heat_of
from retinakit.screening.outputs import ScreenerOutputs
from retinakit.screening.result import Result
from retinakit.screening.runner import ScreenerRunner

_SPOILING = {Note.TOO_DARK, Note.GLARE, Note.BLURRED, Note.TOO_SMALL}


@dataclass(frozen=True)
class Examination:
    """A photograph's result, with the network's outputs if it was taken for a fundus."""

    result: Result
    outputs: ScreenerOutputs | None = None


class Screener:
    """Screens colour fundus photographs for 39 conditions. Safe to share between threads."""

    def __init__(
        self, model: str | os.PathLike[str] | None = None, *, concurrent: bool = False
    ) -> None:
        """`model` is a model folder; set `concurrent` when several threads will call `screen`."""
        folder = BUNDLED if model is None else Path(model)
        self.card = Card.read(folder)
        if not self.card.is_screener:
            raise RetinakitError(f"{folder} is a {self.card.task} model, not a screening model.")
        kind = ScreenerRunner if self.card.judgement is None else Format1Runner
        self.network: ScreenerRunner | Format1Runner = kind(
            folder, self.card, concurrent=concurrent
        )

    def screen(
        self, photograph: ImageSource, *, name: str | None = None, identity: Identity | None = None
    ) -> Result:
        """Screen a path, a file's bytes, a PIL image or an RGB array; unreadable ones get `error`.

        DICOM tags fill whatever `identity` leaves empty, and then the picture tells the eye.
        """
        return self.examine(photograph, name=name, identity=identity).result

    def examine(
        self, photograph: ImageSource, *, name: str | None = None, identity: Identity | None = None
    ) -> Examination:
        """As `screen`, with the network's outputs from the same pass."""
        if name is None:
            name = os.fspath(photograph) if isinstance(photograph, str | os.PathLike) else ""
        identity = identity or Identity()
        try:
            cropped = load_field(photograph, self.network.size)
        except UnreadableImageError as error:
            return Examination(Result(name, identity, Grade(Status.ERROR), error=str(error)))
        identity = identity.completed_by(cropped.identity)
        seen = self._judge(name, identity, cropped)
        if cropped.identity.eye not in (None, identity.eye):
            # Guessing could clear an eye that was never photographed.
            result = replace(seen.result, identity=replace(identity, eye=None))
            return replace(seen, result=result.noting(Note.EYE_CONFLICT))
        return seen

    @property
    def calibration_columns(self) -> tuple[str, ...]:
        """The columns that `calibrate` adds to results.csv."""
        calibration = self.card.calibration
        if calibration.conformal:
            return "conformal_set", "fitted"
        return ("fitted",) if calibration.fitted_on else ()

    def calibration_cells(self, result: Result, file: Path) -> dict[str, str | bool]:
        """The cells of those columns. `evaluate` refuses a `fitted` photograph as a test."""
        calibration, members = self.card.calibration, None
        if result.status is Status.GRADED and result.p_referable is not None:
            members = calibration.screening_set(result.p_referable, result.probabilities)
        return {"conformal_set": ";".join(members or ()), "fitted": calibration.was_fitted_on(file)}

    def _judge(self, name: str, identity: Identity, cropped: CroppedField) -> Examination:
        if cropped.field is None:
            return Examination(
                Result(name, identity, Grade(Status.NOT_FUNDUS, notes=(Note.BLANK,)))
            )
        if not cropped.field.alone:  # grading one would pass over disease in the other
            return Examination(Result(name, identity, Grade(Status.ERROR), error=SEVERAL_PICTURES))
        quality = assess(cropped)
        outputs = self.network(cropped.square, has_rim=cropped.field.has_rim)
        if refusal := _refusal(cropped, quality, outputs):
            refused = Grade(Status.NOT_FUNDUS, notes=(refusal,))
            return Examination(Result(name, identity, refused, picture=cropped.square))

        calibration, quality = self.card.calibration, quality.with_faults(outputs.faults)
        chances = Probabilities.from_logits(outputs.logits, calibration.temperature, outputs.oedema)
        verdict = grade(chances, calibration.thresholds, quality.faults, clouded=outputs.clouded)
        if outputs.refusal is Note.NOT_COLOUR_FUNDUS:  # no finding in it could be trusted
            verdict = Grade(Status.RETAKE, notes=quality.faults)
        disc = outputs.disc
        result = Result(
            name,
            identity,
            verdict,
            quality=quality.score,
            p_referable=chances.referable,
            p_urgent=chances.urgent,
            probabilities=dict(zip(CONDITION_IDS, chances.conditions.tolist(), strict=True)),
            diabetic=read_diabetic(verdict, chances, calibration.thresholds),
            disc=None if disc is None else Disc(disc, cropped.in_photograph(disc)),
            picture=cropped.square,
            heat=heat_of(outputs, verdict, chances.referable),
        )
        remarks = [Note.DISC_CENTRED] * outputs.disc_centred
        if verdict.referable and disc is None and Note.DISC_HIDDEN in verdict.notes:
            remarks.append(Note.UNKNOWN_VIEW)
        return Examination(_with_side(result.noting(*remarks, *quality.remarks), outputs), outputs)


def _refusal(cropped: CroppedField, quality: Quality, outputs: ScreenerOutputs) -> Note | None:
    """Why a picture is not one to grade."""
    if cropped.other_view or outputs.refusal is Note.OTHER_VIEW:
        return Note.OTHER_VIEW
    # Bad light, no focus or too few pixels can take the look of a retina from a round field.
    if cropped.field and cropped.field.has_rim and _SPOILING.intersection(quality.faults):
        return None
    return outputs.refusal if quality.fundus_like else Note.NOT_COLOUR_FUNDUS


def _with_side(result: Result, outputs: ScreenerOutputs) -> Result:
    """Name the eye from the picture, or note that the picture contradicts its label."""
    if result.identity.eye is None and outputs.eye:
        return replace(
            result, identity=replace(result.identity, eye=outputs.eye), eye_inferred=True
        )
    if result.identity.eye is not outputs.eye and outputs.eye_is_certain:
        return result.noting(Note.OTHER_EYE)
    return result
