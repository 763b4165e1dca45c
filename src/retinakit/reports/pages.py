"""What every self-contained HTML page shares."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray
from PIL import Image


def templates_of(package: str) -> Environment:
    """A package's templates. They escape users' text, and a missing value is an error."""
    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


_TEMPLATES = templates_of("retinakit.reports")


def write_page(path: Path, template: str, context: Mapping[str, object]) -> None:
    """Write a template to a file piece by piece, so that its pictures need no memory."""
    with path.open("w", encoding="utf-8", errors="backslashreplace") as stream:
        stream.writelines(_TEMPLATES.get_template(template).generate(context))


def render(template: str, context: Mapping[str, object]) -> str:
    """A small page, or a part of one, as text."""
    return _TEMPLATES.get_template(template).render(context)


def data_uri(pixels: NDArray[np.uint8]) -> str:
    """RGB or RGBA pixels as the `src` of an image."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "WEBP", quality=82, method=2)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()
