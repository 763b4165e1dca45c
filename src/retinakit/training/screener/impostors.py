"""Pictures that are not of a fundus, drawn at random, since no such collection comes with ours."""

import itertools

import cv2
import numpy as np
from numpy.random import Generator
from sklearn.datasets import load_sample_images

from retinakit.imaging.field import through_aperture
from retinakit.imaging.pixels import RGB

_SIDE = 320
_WRONG_ORDERS = list(itertools.permutations(range(3)))[1:]


def impostor(fundus: RGB, rng: Generator) -> RGB:
    """A cropped field, as `load_field` would give it. Some are `fundus` in impossible colours."""
    if rng.random() < 0.2:
        if rng.random() < 0.15:
            return through_aperture(np.where(fundus.any(axis=-1, keepdims=True), 255 - fundus, 0))
        return np.ascontiguousarray(fundus[..., rng.choice(_WRONG_ORDERS)])
    makers = (_outer_eye, _outer_eye, _scene, _scene, _shapes, _document, _scan)
    picture = makers[rng.integers(len(makers))](rng)
    if rng.random() < 0.4:  # the colours of a retina must not be enough
        picture = (picture * rng.uniform([1, 0.4, 0.2], [1, 0.9, 0.7])).astype(np.uint8)
    picture = np.asarray(cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.3, 1.6)), np.uint8)
    return without_rim(picture, rng) if rng.random() < 0.5 else through_aperture(picture)


def without_rim(square: RGB, rng: Generator) -> RGB:
    """As a picture that fills its frame is cropped: a rectangle, inside the circle."""
    angle = rng.uniform(0.55, 1.0)
    left, top = (round(len(square) * (1 - x) / 2) for x in (np.sin(angle), np.cos(angle)))
    framed = np.zeros_like(square)
    framed[top:-top, left:-left] = square[top:-top, left:-left]
    return framed


def _cloudy(colour: object, contrast: float, rng: Generator) -> RGB:
    scales = (3, 9, 40, 160)
    noise = sum(cv2.resize(rng.normal(0, n**-0.4, (n, n)), (_SIDE, _SIDE)) for n in scales)
    lit = np.exp(contrast * np.asarray(noise))[..., None] * np.array(colour)
    return np.asarray(lit.clip(0, 255), np.uint8)


def _outer_eye(rng: Generator) -> RGB:
    skin = rng.uniform(110, 245) * np.array([1, rng.uniform(0.6, 0.85), rng.uniform(0.45, 0.75)])
    picture, eyeball = (
        _cloudy(skin, 0.2, rng),
        _cloudy(rng.uniform(190, 240) * np.ones(3), 0.1, rng),
    )
    centre, radius = _SIDE / 2 + rng.normal(0, 15, 2), rng.uniform(45, 125)
    iris = rng.uniform(40, 150) * rng.uniform([0.7, 0.6, 0.3], [1.1, 0.9, 1.1])
    middle = centre.astype(int).tolist()
    cv2.circle(eyeball, middle, round(radius), (0.6 * iris).tolist(), cv2.FILLED)
    for angle in rng.uniform(0, 2 * np.pi, 400):
        end = centre + 0.9 * radius * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(
            eyeball, middle, end.astype(int).tolist(), (iris * rng.uniform(0.6, 1.4)).tolist(), 2
        )
    pupil = rng.uniform(5, 30) if rng.random() < 0.6 else rng.uniform(90, 210)
    cv2.circle(eyeball, middle, round(radius * rng.uniform(0.25, 0.7)), [pupil] * 3, cv2.FILLED)
    glint = (centre + rng.normal(0, radius / 4, 2)).astype(int).tolist()
    cv2.circle(eyeball, glint, int(rng.integers(3, 12)), (255, 255, 255), cv2.FILLED)
    across = np.linspace(-1, 1, _SIDE) * _SIDE / (2 * radius * rng.uniform(2, 2.8))
    opening = radius * rng.uniform(0.7, 1.2) * (1 - across**2)
    between_lids = np.abs(np.arange(_SIDE)[:, None] - centre[1]) < opening
    picture[between_lids] = eyeball[between_lids]
    for x in rng.choice(np.flatnonzero(opening > 0), rng.integers(20, 160)):
        up = rng.choice([1, -0.6], p=[0.7, 0.3])
        root = np.array([x, centre[1] - np.sign(up) * opening[x]])
        tip = root + radius * rng.uniform(0.1, 0.6) * np.array(
            [across[x] + rng.normal(0, 0.3), -up]
        )
        cv2.line(picture, root.astype(int).tolist(), tip.astype(int).tolist(), (30, 20, 15), 1)
    return picture


def _scene(rng: Generator) -> RGB:
    """A piece of one of scikit-learn's two sample photographs."""
    photograph = load_sample_images().images[rng.integers(2)]
    side = int(rng.integers(90, len(photograph)))
    top, left = rng.integers(np.array(photograph.shape[:2]) - side)
    piece = np.rot90(photograph[top : top + side, left : left + side], int(rng.integers(4)))
    return np.asarray(cv2.resize(piece[..., rng.permutation(3)], (_SIDE, _SIDE)), np.uint8)


def _shapes(rng: Generator) -> RGB:
    picture = _cloudy(rng.uniform(40, 240, 3), 0.3, rng)
    for _ in range(rng.integers(5, 120)):
        corners = rng.uniform(0, _SIDE, 2) + rng.normal(0, rng.uniform(4, 60), (4, 2))
        cv2.fillPoly(picture, [corners.astype(np.int32)], rng.uniform(0, 255, 3).tolist())
    return picture


def _document(rng: Generator) -> RGB:
    page = _cloudy(rng.uniform(170, 255) * rng.uniform([1, 0.8, 0.7], 1), 0.04, rng)
    scale, font = rng.uniform(0.2, 0.7), int(rng.integers(5))
    for top in range(20, int(rng.integers(80, _SIDE)), round(35 * scale)):
        words = "".join(rng.choice(list("aeinorstuh   EM14."), rng.integers(10, 80)))
        cv2.putText(page, words, (12, top), font, scale, (30, 30, 40), 1, cv2.LINE_AA)
    return page


def _scan(rng: Generator) -> RGB:
    """Speckled layers, as in an OCT B-scan."""
    bend = cv2.resize(rng.normal(0, 14, (1, 6)), (_SIDE, 1), interpolation=cv2.INTER_CUBIC)
    depth = np.arange(_SIDE)[:, None] - rng.uniform(80, 170) - bend
    layers = np.interp(depth, np.linspace(0, rng.uniform(50, 110), 12), [0, *rng.random(10), 0])
    grey = ((30 + 200 * layers) * rng.gamma(8, 1 / 8, depth.shape)).clip(0, 255).astype(np.uint8)
    palette = rng.choice([cv2.COLORMAP_HOT, cv2.COLORMAP_JET, cv2.COLORMAP_PINK])
    return np.ascontiguousarray(cv2.applyColorMap(grey, int(palette))[..., ::-1], np.uint8)
