"""Users' words in a picture: on one line, in a font that has their letters, and never markup."""

from functools import cache
from pathlib import Path

import matplotlib as mpl
from PIL import ImageDraw, ImageFont

_USUAL_FONT = str(Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_LONGEST = 200


def write_line(
    draw: ImageDraw.ImageDraw,
    text: str,
    at: tuple[int, int],
    *,
    size: int,
    width: int,
    anchor: str = "la",
) -> None:
    """Draw a line of white text, cut short if it is over `width` pixels."""
    text, path = legible(text[:_LONGEST])
    font = ImageFont.truetype(path, size)
    while font.getlength(text) > width:
        text = text[:-2] + _ELLIPSIS
    draw.text(at, text, "white", font, anchor)


def legible(text: str) -> tuple[str, str]:
    """The text and its font's file. Letters that no installed font has are spelt as escapes."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if font := _font_for(frozenset(x for x in text if not x.isascii())):
        return text, font
    # Empty boxes would make all such names look the same.
    return text.encode("ascii", "backslashreplace").decode(), _USUAL_FONT


@cache
def _font_for(letters: frozenset[str]) -> str | None:
    if not letters:
        return _USUAL_FONT
    from matplotlib import font_manager  # lists the system's fonts on import

    # Last Resort has a placeholder for every letter.
    installed = {x.fname for x in font_manager.fontManager.ttflist if "Last Resort" not in x.name}
    for path in [_USUAL_FONT, *sorted(installed)]:
        try:
            font = font_manager.get_font(path)
        except (OSError, RuntimeError):  # removed or damaged since the list was made
            continue
        if all(font.get_char_index(ord(letter)) for letter in {*letters, "a", "0"}):
            return path
    return None
