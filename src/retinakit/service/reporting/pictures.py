"""Pictures of stored photographs. They are made from bare pixels, so no metadata is carried on."""

import io
import threading
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import decode
from retinakit.imaging.field import crop_to_field, find_field
from retinakit.imaging.pixels import RGB
from retinakit.parallel import core_count
from retinakit.reports.screening.heatmap import heat_layer, overlay
from retinakit.service.errors import NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Photograph

View = Literal["small", "large", "uncropped", "heat"]

_SIDES = {"small": 512, "large": 4096, "heat": 256}
_DECODING = threading.Semaphore(core_count())  # a decoded photograph can take 150 MB


def field_picture(programme: Programme, photograph_id: str, side: int) -> RGB:
    """The square that the model saw and that its heat lies over, at `side` pixels or fewer."""
    with _DECODING:
        rgb = decode(programme.vault.path(photograph_id), min_side=side).rgb
        if field := find_field(rgb):
            return crop_to_field(rgb, field, max(16, min(side, round(field.diameter))))
        return np.zeros((16, 16, 3), np.uint8)  # nothing is lit


def heat_of(photograph: Photograph) -> NDArray[np.float32] | None:
    """Return the stored heatmap, if the photograph was graded."""
    heat = photograph.result["heat"] if photograph.result else None
    return None if heat is None else np.array(heat, dtype=np.float32)


def with_heat(picture: RGB, photograph: Photograph) -> RGB | None:
    """Lay the photograph's heatmap over its picture, if it has one."""
    return None if (heat := heat_of(photograph)) is None else overlay(picture, heat)


def view_of(programme: Programme, photograph: Photograph, view: View) -> tuple[bytes, str]:
    """A picture for the browser, and its media type."""
    if view == "heat":
        if (heat := heat_of(photograph)) is None:
            raise NotFoundError("This photograph has no heatmap.")
        return encoded(heat_layer(heat, _SIDES[view]), "PNG"), "image/png"
    try:
        if view == "uncropped":
            with _DECODING:
                pixels = decode(programme.vault.path(photograph.id)).rgb
        else:
            pixels = field_picture(programme, photograph.id, _SIDES[view])
    except UnreadableImageError:
        raise NotFoundError("This file cannot be shown as a picture.") from None
    return encoded(pixels, "JPEG"), "image/jpeg"


def encoded(pixels: NDArray[np.uint8], kind: Literal["JPEG", "PNG"]) -> bytes:
    """Encode pixels as a file."""
    stream = io.BytesIO()
    # Colour at full resolution: a microaneurysm is a few red pixels.
    Image.fromarray(pixels).save(stream, kind, quality=90, subsampling=0, compress_level=1)
    return stream.getvalue()
