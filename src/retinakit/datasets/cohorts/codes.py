"""Sets of diagnosis codes, such as ICD-10's, given as prefixes and ranges."""

import re
import unicodedata
from collections.abc import Sequence

from retinakit.errors import RetinakitError

_RANGE = re.compile(r"([A-Z0-9]+)(?:[-\N{EN DASH}]([A-Z0-9]+))?")
# Russian and Greek keyboards give capitals that look like the Latin ones.
_LATIN = str.maketrans("АВСЕНІКМОРТХΑΒΕΗΙΚΜΝΟΡΤΧΖ", "ABCEHIKMOPTXABEHIKMNOPTXZ")  # noqa: RUF001
_SPACED_LETTER = re.compile(r"(?<![A-Z0-9])([A-Z])[\s-]+(?=\d\d(\.?\d|\s*([^\w\s]|$)))")
_DECIMAL_MARK = re.compile(r"(?<=[A-Z]\d\d)(,|\s*\.\s*)(?=\d\d?\b)")
_NEXT_CODE = re.compile(r"\.(?=[A-Z]\d\d)|(?<=\.\d)(?=[A-Z]\d\d)")


class Codes:
    """A set of codes. `I50` takes in I50.9 and I509; `I63-I64` is a range."""

    def __init__(self, texts: str | Sequence[str]) -> None:
        self.text = texts if isinstance(texts, str) else ", ".join(texts)
        self._ranges = []
        joined = re.sub(r"\s*([-\N{EN DASH}])\s*", r"\1", _plain(self.text))
        for part in re.findall(r"[^\s,;|]+", joined):
            found = _RANGE.fullmatch(part.rstrip("*"))
            low, high = (found[1], found[2] or found[1]) if found else ("", "")
            if high.isdigit() and low[0].isalpha():
                high = low[0] + high  # I63-64
            if not low or len(low) != len(high) or low > high:
                raise RetinakitError(f"{part!r} is not a code such as I50 or a range as I63-I64.")
            self._ranges.append((low, high))

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def match(self, cell: str) -> bool:
        """Whether any code in the cell is in the set, whatever words and signs stand round it."""
        return any(
            len(code) >= len(low) and low <= code[: len(low)] <= high
            for code in re.findall(r"[A-Z0-9]+", _plain(cell))
            for low, high in self._ranges
            if len(low) > 1 or not code[:2].isalpha()  # the chapter H is not the word HEART
        )


def _plain(text: str) -> str:
    """In Latin capitals, with each code in one piece and without its dot."""
    text = unicodedata.normalize("NFKC", text).upper().translate(_LATIN)
    text = _DECIMAL_MARK.sub(".", _SPACED_LETTER.sub(r"\1", text))
    return _NEXT_CODE.sub(" ", text).replace(".", "")
