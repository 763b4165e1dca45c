"""One training sample: a randomly varied photograph, and every target that fits it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from retinakit.clinical.conditions import (
    BLUR_CLASS,
    CLASS_COUNT,
    CLASS_OF_CONDITION,
    CONDITIONS,
    HEALTHY_CLASS,
)
from retinakit.clinical.identity import Eye
from retinakit.datasets.mapping import Evidence
from retinakit.datasets.sources import Example
from retinakit.imaging.field import brightest_channel, through_aperture
from retinakit.imaging.pixels import RGB
from retinakit.models.screener_outputs import ATTRIBUTES, MASK_STRIDE, MASKS
from retinakit.training.augment import photographed, shaded, spoilt
from retinakit.training.screener.annotations import Annotation
from retinakit.training.screener.artefacts import (
    GRID,
    X,
    Y,
    distance_from,
    obscured,
    recoloured_boldly,
    with_pale_periphery,
    with_sheen,
    with_unknown_lesion,
)
from retinakit.training.screener.framing import Aim, Framing, draw_framing
from retinakit.training.screener.impostors import impostor, without_rim

_IMPOSTORS, _SHEEN, _SHADED, _OBSCURED, _SPOILT, _RIMLESS = 0.025, 0.15, 0.5, 0.12, 0.03, 0.02
_UNKNOWN_LESION = 0.06  # of healthy eyes
_MACULA = 0.06  # the deviation of the fovea's bell, as a share of the side
_BLURS = np.equal(CLASS_OF_CONDITION, BLUR_CLASS)


@dataclass(frozen=True)
class ScreenerSample:
    """Targets are NaN where they are unknown."""

    pixels: RGB
    evidence: Evidence
    weight: float
    """Of the diagnosis, which a hidden or spoilt picture may no longer show."""
    teacher: NDArray[np.float32]
    attributes: NDArray[np.float32]
    masks: NDArray[np.float32]
    cup_ratio: float = np.nan


def draw_sample(
    example: Example, crop: RGB, annotation: Annotation, rng: Generator
) -> ScreenerSample:
    """Vary a cropped field as cameras, operators and eyes do."""
    side, evidence = len(crop), example.evidence
    teacher = np.full(CLASS_COUNT + len(CONDITIONS), np.nan, np.float32)
    masks = np.full((len(MASKS), side // MASK_STRIDE, side // MASK_STRIDE), np.nan, np.float32)
    if rng.random() < _IMPOSTORS:
        pixels = np.asarray(cv2.resize(impostor(crop, rng), (side, side)), np.uint8)
        return ScreenerSample(pixels, evidence, 0.0, teacher, _attributes(not_fundus=True), masks)

    framing = draw_framing(_centre(annotation.planes.get("disc")), rng)
    pixels = framing.picture(crop, rng)
    eye = annotation.eye if framing.upright else None
    right_eye = None if eye is None else (eye is Eye.RIGHT) != framing.mirrored
    if framing.aim in (Aim.DISC_ONLY, Aim.WIDE_FIELD):
        if framing.aim is Aim.WIDE_FIELD:  # lasers and contact lenses give other colours
            if rng.random() < 0.5:
                pixels = with_pale_periphery(pixels, framing.point(np.full(2, 0.5)).clip(0, 1), rng)
            pixels = recoloured_boldly(pixels, rng) if rng.random() < 0.35 else pixels
            pixels = shaded(pixels, rng, colour=rng.uniform(0, 0.3))
        pixels = without_rim(pixels, rng) if rng.random() < 0.35 else pixels
        attributes = _attributes(other_view=True, right_eye=right_eye)
        return ScreenerSample(photographed(pixels, rng), evidence, 0.0, teacher, attributes, masks)

    if evidence.referable is False and rng.random() < _UNKNOWN_LESION:
        pixels, mark = with_unknown_lesion(pixels, rng)
        pixels = photographed(through_aperture(pixels), rng)
        masks[MASKS.index("bright")] = (
            cv2.resize(mark, masks.shape[1:], interpolation=cv2.INTER_AREA) > 0
        )
        attributes = _attributes(right_eye=right_eye, other_view=False, not_fundus=False)
        return ScreenerSample(pixels, _abnormal(), 1.0, teacher, attributes, masks)

    planes = {kind: framing.plane(plane) for kind, plane in annotation.planes.items()}
    fovea = None if annotation.fovea is None else framing.point(annotation.fovea)
    pixels, visible = _relit(pixels, fovea, _centre(planes.get("disc")), rng)
    ruined = rng.random() < _SPOILT
    pixels = spoilt(pixels, rng) if ruined else photographed(pixels, rng)
    # A dark macula in the photograph as it came is no more to be seen than one that we shaded.
    visible *= np.interp(_on_grid(brightest_channel(pixels)), (10, 26), (0, 1))
    clouded = evidence.classes[BLUR_CLASS] == 1
    hidden = {} if ruined or clouded else _hidden(visible, annotation, framing)
    attributes = _attributes(
        right_eye=right_eye,
        oedema=False if evidence.referable is False else example.oedema,
        ungradable=ruined or _ungradable(example),
        other_view=False,
        not_fundus=False,
        **hidden,
    )
    _fill_masks(masks, planes, fovea, visible * (not ruined))
    if ruined:
        evidence = _blur_unknown(evidence)
    whole = not ruined and not any(hidden.values()) and framing.aim is Aim.STANDARD
    if whole and annotation.logits is not None:
        teacher[:] = annotation.logits
    cup_ratio = example.cup_ratio if whole and example.cup_ratio else np.nan
    return ScreenerSample(
        pixels, evidence, 1.0 if whole else 0.4, teacher, attributes, masks, cup_ratio
    )


def _relit(
    pixels: RGB,
    fovea: NDArray[np.floating] | None,
    disc: NDArray[np.floating] | None,
    rng: Generator,
) -> tuple[RGB, NDArray[np.float32]]:
    """The picture, and (64, 64) how much of each part still shows."""
    lit, visible = (
        (brightest_channel(pixels) > 0).astype(np.uint8),
        np.ones((GRID, GRID), np.float32),
    )
    if fovea is not None and rng.random() < _SHEEN:
        pixels = with_sheen(pixels, fovea, rng)
    if rng.random() < _SHADED:
        pixels = shaded(pixels, rng)
    if fovea is not None and disc is not None and rng.random() < _OBSCURED:
        point = (fovea, fovea, disc, rng.uniform(0.1, 0.9, 2))[rng.integers(4)]
        pixels, visible = obscured(pixels, point, rng)
    pixels = np.asarray(cv2.bitwise_and(pixels, pixels, mask=lit), np.uint8)
    return without_rim(pixels, rng) if rng.random() < _RIMLESS else pixels, visible


def _hidden(
    visible: NDArray[np.float32], annotation: Annotation, framing: Framing
) -> dict[str, bool | None]:
    """Whether each landmark is hidden; None for one that is neither clearly seen nor hidden."""
    disc, answers = _centre(annotation.planes.get("disc")), {}
    for name, place, spread, (least, enough) in (
        ("macula_hidden", annotation.fovea, _MACULA, (0.7, 0.9)),
        ("disc_hidden", disc, 0.035, (0.55, 0.85)),
    ):
        if place is not None:
            # Over the whole bell's area, so that a part outside the picture counts as hidden.
            bell = _bell(framing.point(place), spread)
            share = float((visible * bell).mean() / (2 * np.pi * spread**2))
            answers[name] = None if least < share < enough else share <= least
    return answers


def _fill_masks(
    masks: NDArray[np.float32],
    planes: dict[str, NDArray[np.uint8]],
    fovea: NDArray[np.floating] | None,
    visible: NDArray[np.floating],
) -> None:
    shape = masks.shape[1:]
    if fovea is not None:
        masks[MASKS.index("fovea")] = cv2.resize(_bell(fovea, _MACULA), shape)
    for kind, plane in planes.items():
        if kind == "disc":
            masks[MASKS.index(kind)] = cv2.resize(plane, shape, interpolation=cv2.INTER_AREA) / 255
        else:
            strongest = cv2.dilate(plane, np.ones((2, 2), np.uint8), anchor=(0, 0))
            strongest = cv2.resize(strongest, shape, interpolation=cv2.INTER_NEAREST)
            masks[MASKS.index(kind)] = strongest / 255 * cv2.resize(visible, shape)


def _ungradable(example: Example) -> bool | None:
    """Haze that a source does not record may be the camera's or the eye's."""
    if example.ungradable is None and np.isnan(example.evidence.classes[BLUR_CLASS]):
        return None
    return bool(example.ungradable)


def _abnormal() -> Evidence:
    """Referable, for no known cause."""
    classes = np.where(np.arange(CLASS_COUNT) == HEALTHY_CLASS, 0, np.nan).astype(np.float32)
    return Evidence(classes, np.zeros(len(CONDITIONS), bool), np.ones(len(CONDITIONS), bool))


def _blur_unknown(evidence: Evidence) -> Evidence:
    classes = evidence.classes.copy()
    classes[BLUR_CLASS] = np.nan
    return replace(evidence, classes=classes, unknown=evidence.unknown | (_BLURS & ~evidence.named))


def _attributes(**known: bool | None) -> NDArray[np.float32]:
    return np.array([known.get(name) for name in ATTRIBUTES], np.float32)  # None becomes NaN


def _centre(plane: NDArray[np.uint8] | None) -> NDArray[np.floating] | None:
    if plane is None or not plane.any():
        return None
    weights = _on_grid(plane)
    return np.array([np.average(each, weights=weights) for each in (X, Y)])


def _on_grid(plane: NDArray[np.uint8]) -> NDArray[np.float32]:
    small = cv2.resize(plane.astype(np.float32), (GRID, GRID), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32)


def _bell(point: NDArray[np.floating], spread: float) -> NDArray[np.float32]:
    return np.asarray(np.exp(-((distance_from(point) / spread) ** 2) / 2), np.float32)
