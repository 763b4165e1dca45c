"""A field with its masks drawn on it, made from bare pixels, so no metadata is carried on."""

import cv2
import numpy as np

from retinakit.imaging.pixels import RGB
from retinakit.measuring.calibre import ZONES
from retinakit.measuring.disc import Shape, find_disc
from retinakit.measuring.geometry import Retina
from retinakit.measuring.maps import LEVEL, Missing, circle
from retinakit.measuring.measurer import Segmented
from retinakit.reports.pages import data_uri

# Later ones are drawn over earlier ones.
COLOURS = {
    "vessel": (255, 255, 255),
    "artery": (255, 30, 30),
    "vein": (30, 110, 255),
    "red_lesion": (255, 0, 255),
    "bright_lesion": (0, 255, 255),
    "disc": (0, 255, 60),
    "cup": (0, 70, 30),
    "fovea": (255, 255, 0),
    "zone B": (190, 190, 190),
}
_FILLED = ("vessel", "artery", "vein")
_OUTLINED = ("red_lesion", "bright_lesion", "disc", "cup")
_SIDE = 512


def pictures_of(segmented: Segmented) -> list[str]:
    """The field without and with its masks, as data URIs."""
    plain, size = segmented.picture, (_SIDE, _SIDE)
    pictures = plain, overlay(plain, segmented.retina)
    return [data_uri(np.asarray(cv2.resize(each, size), np.uint8)) for each in pictures]


def overlay(picture: RGB, retina: Retina) -> RGB:
    """Vessels are filled in. The rest is outlined, so that what lies under it can be judged."""
    drawn = (picture * np.float32(0.8)).astype(np.uint8)
    for name in _FILLED:
        drawn[retina.maps[name] > LEVEL] = COLOURS[name]
    for name in _OUTLINED:
        mask = (retina.maps[name] > LEVEL).view(np.uint8)
        outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.polylines(drawn, outlines, True, COLOURS[name], 2)
    if isinstance(disc := find_disc(retina.maps["disc"], retina.lit), Shape):
        radii = (ZONES[0].inner * disc.diameter, ZONES[0].outer * disc.diameter)
        rings = [circle(disc.centre, radius).round().astype(np.int32) for radius in radii]
        cv2.polylines(drawn, rings, True, COLOURS["zone B"], 1, cv2.LINE_AA)
    if not isinstance(retina.fovea, Missing):
        centre = retina.fovea.round().astype(int).tolist()
        cv2.drawMarker(drawn, centre, COLOURS["fovea"], markerSize=24, thickness=2)
    return drawn
