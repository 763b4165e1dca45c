"""Counts and areas of lesions, and how near they come to the fovea."""

import cv2
import numpy as np

from retinakit.measuring.maps import LEVEL, Map, Mask, Missing, Points, Values

# On validation photographs, this cost about 0.01 of Dice and removed most specks in healthy eyes.
_LEAST_SUPPORT = 0.25


def confirmed(lesions: Map, support: Map, disc: Map) -> Map:
    """The map without lesions on the disc, or that a coarser map of probabilities does not see."""
    outside = lesions * (disc <= LEVEL)
    count, found = cv2.connectedComponents((outside > LEVEL).view(np.uint8))
    labels = np.asarray(found, np.int32)
    kept = np.arange(count) == 0  # the background, whose values place the edges
    kept[labels[cv2.resize(support, lesions.shape) >= _LEAST_SUPPORT]] = True
    return np.asarray(outside * kept[labels])


def lesion_measures(kind: str, lesions: Mask) -> Values:
    """The number of separate lesions of one `kind`, and their total area."""
    regions, _ = cv2.connectedComponents(lesions.view(np.uint8))
    return {f"{kind}_count": regions - 1, f"{kind}_area": int(lesions.sum())}


def distance_to_nearest(exudates: Mask, fovea: Points) -> float | Missing:
    """From the fovea's centre to the nearest edge of an exudate; 0 if one covers it."""
    rows, columns = np.nonzero(exudates)
    if not len(rows):
        return Missing("no exudate was found")
    return max(float(np.hypot(columns - fovea[0], rows - fovea[1]).min()) - 0.5, 0)
