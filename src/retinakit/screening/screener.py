"""From a photograph to findings."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.conditions import CONDITION_IDS, HEALTHY_CLASS
from retinakit.clinical.grading import Grade, Note, Status, grade
from retinakit.clinical.identity import Identity
from retinakit.clinical.probabilities import Probabilities
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.preprocess import CroppedField, enhance, load_field
from retinakit.imaging.quality import assess
from retinakit.models.card import BUNDLED, Card
from retinakit.models.runner import Runner
from retinakit.screening.result import Result


class Screener:
    """Screens colour fundus photographs for 39 conditions. Safe to share between threads."""

    def __init__(
        self, model: str | os.PathLike[str] | None = None, *, concurrent: bool = False
    ) -> None:
        """`model` is a model folder; set `concurrent` when several threads will call `screen`."""
        folder = BUNDLED if model is None else Path(model)
        self.card = Card.read(folder)
        if self.card.task != "screening":
            raise RetinakitError(f"{folder} is a {self.card.task} model, not a screening model.")
        graph = self.card.graphs["encoder"]
        self._size = graph.preprocessing.size
        self._run = Runner(folder, graph, concurrent=concurrent)

    def screen(
        self, photograph: ImageSource, *, name: str | None = None, identity: Identity | None = None
    ) -> Result:
        """Screen a path, a file's bytes or an RGB array; what cannot be read gets `error`.

        DICOM tags fill whatever `identity` leaves empty.
        """
        if name is None:
            name = "" if isinstance(photograph, bytes | np.ndarray) else os.fspath(photograph)
        identity = identity or Identity()
        try:
            cropped = load_field(photograph, self._size)
        except UnreadableImageError as error:
            return Result(name, identity, Grade(Status.ERROR), error=str(error))
        result = self._judge(name, identity.completed_by(cropped.identity), cropped)
        if cropped.identity.eye not in (None, result.identity.eye):
            # Guessing could clear an eye that was never photographed.
            result = replace(result, identity=replace(result.identity, eye=None))
            return result.noting(Note.EYE_CONFLICT)
        return result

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
        quality = assess(cropped)
        if not quality.fundus_like:
            rejected = Grade(Status.NOT_FUNDUS, notes=(Note.NOT_COLOUR_FUNDUS,))
            return Result(name, identity, rejected, picture=cropped.square)
        outputs = self._run(enhance(cropped.square))
        probabilities = Probabilities.from_logits(outputs.logits, self.card.calibration.temperature)
        verdict = grade(
            probabilities, self.card.calibration.thresholds["referable"], quality.faults
        )
        return Result(
            name,
            identity,
            verdict,
            quality=quality.score,
            p_referable=probabilities.referable,
            probabilities=dict(zip(CONDITION_IDS, probabilities.conditions.tolist(), strict=True)),
            picture=cropped.square,
            heat=_heat(outputs.maps, verdict, probabilities),
        ).noting(*quality.remarks)


def _heat(
    maps: NDArray[np.float32], verdict: Grade, probabilities: Probabilities
) -> NDArray[np.float32] | None:
    if verdict.status is not Status.GRADED:
        return None
    if verdict.referable:
        evidence, peak = maps[[finding.class_index for finding in verdict.findings]], 1.0
    else:
        # Faint, in proportion: a healthy eye must not look as alarming as a diseased one.
        evidence, peak = -maps[[HEALTHY_CLASS]], probabilities.referable
    above = (evidence - np.median(evidence, axis=(1, 2), keepdims=True)).clip(min=0)
    scaled = above / (above.max(axis=(1, 2), keepdims=True) + 1e-6)
    return np.asarray(peak * scaled.max(axis=0), dtype=np.float32)
