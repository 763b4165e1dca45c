"""The verdict on one photograph."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from retinakit.clinical.conditions import (
    BLUR_CLASS,
    CONDITION_BY_ID,
    Condition,
    Urgency,
    highest_urgency,
)
from retinakit.clinical.findings import find_conditions
from retinakit.clinical.probabilities import Probabilities

_PLAIN_BLUR = CONDITION_BY_ID["29.0"]
_CERTAIN_BLUR = 0.95
_NAMED = 0.25


class Status(StrEnum):
    GRADED = "graded"
    RETAKE = "retake"
    NOT_FUNDUS = "not_fundus"
    ERROR = "error"


class Note(StrEnum):
    """Each value is the English text; a report's wording file can translate it by name."""

    TOO_DARK = "too dark: retake with more flash, or once the pupil has widened"
    GLARE = "glare hides the retina: retake with less flash and the camera centred"
    BLURRED = "blurred or hazy: refocus and retake; refer if it stays hazy"
    CLOUDED = "the eye itself seems to cloud the view: refer, whether or not a retake is clearer"
    UNCERTAIN = "looks abnormal, but the cause is uncertain: the finding is only the closest match"
    FIELD_CUT_OFF = "much of the field is missing: centre the camera on the pupil and retake"
    MACULA_HIDDEN = "the macula is in shadow, in glare or out of the picture: retake"
    DISC_HIDDEN = "the optic disc is in shadow, in glare or out of the picture: retake"
    DISC_CENTRED = "centred on the disc: the eye also needs a photograph centred on the macula"
    OTHER_VIEW = "not a standard field: wide-field, infant and disc-only pictures are not graded"
    URGENCY_UNLIKELY = "an urgent condition is unlikely, so this referral is not urgent"
    TOO_SMALL = "too few pixels to grade: use the camera's original file, or retake"
    REDUCED = "a reduced copy: the smallest lesions may be lost"
    SQUASHED = "a squashed copy: stretched back before grading"
    BLANK = "the picture is blank"
    NOT_COLOUR_FUNDUS = "does not look like a colour photograph of the retina"
    PATTERN_MISMATCH = "the name does not match the pattern"
    EYE_CONFLICT = "the DICOM tags and the name or table disagree about which eye this is"
    OTHER_EYE = "the picture looks like the other eye: check that left and right are not mixed up"


@dataclass(frozen=True)
class Grade:
    """Only a graded photograph has findings, so no other can be read as healthy."""

    status: Status
    findings: tuple[Condition, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def referable(self) -> bool | None:
        if self.status is not Status.GRADED:
            return None
        return any(finding.referable for finding in self.findings)

    @property
    def urgency(self) -> Urgency | None:
        """That of the gravest finding, unless an urgent one is only a weak best guess."""
        if Note.URGENCY_UNLIKELY in self.notes:
            return Urgency.SEMI_URGENT
        return highest_urgency(self.findings)


def grade(
    probabilities: Probabilities,
    referral_threshold: float,
    faults: Sequence[Note] = (),
    *,
    clouded: bool = False,
) -> Grade:
    """`faults` are reasons to retake the photograph. A retake never hides disease.

    `clouded` says that any blur looks like the eye's own, which no retake would cure.
    """
    findings = find_conditions(probabilities, referral_threshold)
    blurred = any(finding.class_index == BLUR_CLASS for finding in findings)
    if blurred and clouded:
        others = (fault for fault in faults if fault is not Note.BLURRED)
        return Grade(Status.GRADED, findings, (Note.CLOUDED, *others))
    advice = tuple(dict.fromkeys([*faults, Note.BLURRED] if blurred else faults))
    chances = [probabilities.classes.item(f.class_index) for f in findings if f.referable]
    uncertain = bool(chances) and max(chances) < _NAMED
    # A spoilt photograph looks abnormal too, so a mere closest match is no disease there.
    diseased = not uncertain and any(f.referable and f != _PLAIN_BLUR for f in findings)
    certain_blur = blurred and probabilities.classes[BLUR_CLASS] >= _CERTAIN_BLUR
    if not diseased and (faults or certain_blur):
        return Grade(Status.RETAKE, notes=advice)
    return Grade(Status.GRADED, findings, advice + (Note.UNCERTAIN,) * uncertain)
