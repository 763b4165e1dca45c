"""Maps of known shapes. Edges are a pixel soft, as a network's are."""

import numpy as np
from scipy.spatial import KDTree

SIDE = 384
Y, X = np.mgrid[:SIDE, :SIDE]
LIT = np.hypot(X - SIDE / 2, Y - SIDE / 2) < 0.49 * SIDE
BLANK = np.zeros((SIDE, SIDE), np.float32)


def soft(depth):
    return (0.5 + depth / 2).clip(0, 1).astype(np.float32)


def vessel(curve, width):
    """`curve` is closely spaced points, as complex numbers."""
    tree = KDTree(np.column_stack([curve.real, curve.imag]))
    distances, _ = tree.query(np.dstack([X, Y]), distance_upper_bound=width)
    return soft(width / 2 - distances)


def straight(start, end, width):
    offsets = (X + 1j * Y - start) / (end - start)
    return soft(width / 2 - abs((offsets - offsets.real.clip(0, 1)) * (end - start)))


def ellipse(x, y, width, height):
    return soft((1 - np.hypot((X - x) / width, (Y - y) / height) * 2) * min(width, height) / 2)


def spokes(centre, widths, turn=0.0, start=10):
    """Straight vessels that leave `centre` in evenly spread directions."""
    directions = np.exp(1j * (turn + 2 * np.pi * np.arange(len(widths)) / len(widths)))
    pairs = zip(directions, widths, strict=True)
    return np.max([straight(centre + start * x, centre + SIDE * x, w) for x, w in pairs], axis=0)


ARTERIES, VEINS = (3, 5, 4, 6, 3.5, 4.5), (5, 7, 4, 8, 6, 5.5)


def maps(x=192, y=192):
    """A disc of 60 pixels at (x, y), with a cup, six arteries and six veins."""
    artery, vein = spokes(x + 1j * y, ARTERIES, 0.1), spokes(x + 1j * y, VEINS, 0.6)
    return {
        "vessel": np.maximum(artery, vein),
        "artery": artery,
        "vein": vein,
        "disc": ellipse(x, y, 60, 60),
        "cup": ellipse(x + 4, y, 24, 36),
        "red_lesion": BLANK,
        "bright_lesion": BLANK,
        "exudate": BLANK,
    }
