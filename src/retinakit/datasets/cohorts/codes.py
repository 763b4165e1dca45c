"""Sets of diagnosis codes, such as ICD-10's, given as prefixes and ranges."""

import re
from collections.abc import Sequence

from retinakit.errors import RetinakitError

_RANGE = re.compile(r"([A-Z0-9]+)(?:[-\N{EN DASH}]([A-Z0-9]+))?")


class Codes:
    """`I50` takes in I50.9 and I509; `I63-I64` takes in everything under I63 and I64."""

    def __init__(self, texts: str | Sequence[str]) -> None:
        self.text = texts if isinstance(texts, str) else ", ".join(texts)
        self._ranges = []
        for part in _listed(re.sub(r"\s*([-\N{EN DASH}])\s*", r"\1", self.text)):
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
        """Whether any code in the cell is in the set."""
        return any(
            len(code) >= len(low) and low <= code[: len(low)] <= high
            for code in _listed(cell)
            for low, high in self._ranges
        )


def _listed(text: str) -> list[str]:
    return re.findall(r"[^\s,;|]+", text.upper().replace(".", ""))
