"""The verdict on one photograph."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from retinakit.clinical.conditions import (
    BLUR_CLASS,
    Condition,
    Urgency,
    highest_urgency,
)
from retinakit.clinical.findings import (
    PLAIN_BLUR,
    PLAUSIBLE,
    Thresholds,
    find_conditions,
    has_likely_disease,
    supported_urgency,
)
from retinakit.clinical.probabilities import Probabilities

_CERTAIN_BLUR = 0.95


class Status(StrEnum):
    """Whether a photograph was graded, and if not, why."""

    GRADED = "graded"
    RETAKE = "retake"
    NOT_FUNDUS = "not_fundus"
    ERROR = "error"


class Note(StrEnum):
    """A remark on a photograph, in English. A report's wording file can translate it by name."""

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
    UNKNOWN_VIEW = "no disc shows the scale: distrust the finding in a wide-field or infant view"
    URGENCY_UNLIKELY = "an urgent condition is unlikely, so this referral is not urgent"
    SERIOUS_UNLIKELY = "a serious condition is unlikely, so this referral is routine"
    TOO_SMALL = "too few pixels to grade: use the camera's original file, or retake"
    REDUCED = "a reduced copy: the smallest lesions may be lost"
    SQUASHED = "a squashed copy: stretched back before grading"
    BLANK = "the picture is blank"
    NOT_COLOUR_FUNDUS = "does not look like a colour photograph of the retina"
    PATTERN_MISMATCH = "the name does not match the pattern"
    EYE_CONFLICT = "the DICOM tags and the name or table disagree about which eye this is"
    OTHER_EYE = "the picture looks like the other eye: check that left and right are not mixed up"


_LOWERED_TO = {Note.URGENCY_UNLIKELY: Urgency.SEMI_URGENT, Note.SERIOUS_UNLIKELY: Urgency.ROUTINE}
_CAUSED_BY_CLOUDING = (Note.BLURRED, Note.MACULA_HIDDEN, Note.DISC_HIDDEN)


@dataclass(frozen=True)
class Grade:
    """A photograph's verdict. Only a graded one has findings, so no other can pass for healthy."""

    status: Status
    findings: tuple[Condition, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def referable(self) -> bool | None:
        """Whether any finding is a reason to refer; None unless graded."""
        if self.status is not Status.GRADED:
            return None
        return any(finding.referable for finding in self.findings)

    @property
    def urgency(self) -> Urgency | None:
        """That of the gravest finding, unless a note says that it is only a weak best guess."""
        lowered = (urgency for note, urgency in _LOWERED_TO.items() if note in self.notes)
        return next(lowered, highest_urgency(self.findings))


def grade(
    probabilities: Probabilities,
    thresholds: Thresholds,
    faults: Sequence[Note] = (),
    *,
    clouded: bool = False,
) -> Grade:
    """The verdict on a photograph with these `faults`. A retake never hides disease.

    `clouded` says that any blur looks like the eye's own, which no retake would cure.
    """
    findings = find_conditions(probabilities, thresholds)
    supported = supported_urgency(probabilities, thresholds)
    overstated = any(x.referable and x.urgency.rank > supported.rank for x in findings)
    lowered = tuple(note for note, to in _LOWERED_TO.items() if overstated and to is supported)
    blurred = any(finding.class_index == BLUR_CLASS for finding in findings)
    if blurred and clouded:
        others = (fault for fault in faults if fault not in _CAUSED_BY_CLOUDING)
        return Grade(Status.GRADED, findings, (Note.CLOUDED, *others, *lowered))

    advice = tuple(dict.fromkeys([*faults, Note.BLURRED] if blurred else faults))
    chances = [probabilities.classes.item(x.class_index) for x in findings if x.referable]
    urgent = "urgent" in thresholds and supported is Urgency.URGENT
    uncertain = bool(chances) and max(chances) < PLAUSIBLE
    # A spoilt photograph looks abnormal too, so a mere closest match is no disease there.
    diseased = urgent or (not uncertain and any(x.referable and x != PLAIN_BLUR for x in findings))
    if "urgent" in thresholds and Note.BLURRED in faults and not clouded:
        # A slip of focus looks like a bleed into the vitreous, so only a likely disease counts.
        diseased = has_likely_disease(probabilities)
    certain_blur = blurred and probabilities.classes[BLUR_CLASS] >= _CERTAIN_BLUR
    if not diseased and (faults or certain_blur):
        return Grade(Status.RETAKE, notes=advice)
    return Grade(Status.GRADED, findings, advice + (Note.UNCERTAIN,) * uncertain + lowered)
