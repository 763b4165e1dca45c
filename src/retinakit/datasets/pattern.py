"""Read patient, eye, site and visit from where a file lies and what it is called."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path, PurePath

from retinakit.clinical.dates import DATE
from retinakit.clinical.identity import EYE_SPELLINGS, Eye, Identity
from retinakit.errors import RetinakitError
from retinakit.tables.days import visit_of

_ANY_NAME = "[^/]+?"
_TIME = r"[T_ -]?(?:[01]\d|2[0-3])[-.:]?[0-5]\d(?:[-.:]?[0-5]\d(?:\.\d+)?)?"
_PLACEHOLDERS = {
    "patient": _ANY_NAME,
    "eye": "|".join(EYE_SPELLINGS),
    "site": _ANY_NAME,
    "visit": _ANY_NAME,
    "date": f"{DATE}(?:{_TIME})??",
    "field": _ANY_NAME,
}
# For suggestions. "_" stands for any one separator.
_IN_NAMES = (
    *("{date}_{patient}_{eye}", "{patient}_{date}_{eye}", "{patient}_{eye}_{date}"),
    *("{date}/{patient}_{eye}", "{patient}_{eye}", "{eye}_{patient}", "{eye}/{patient}"),
    "{patient}{eye}",
)
_IN_FOLDERS = tuple(
    f"{folders}/{name}"
    for folders in ("{patient}/{date}", "{date}/{patient}", "{patient}")
    for name in ("{eye}", "*_{eye}", "{eye}/*")
)
_NAMES_TRIED = 100


class Pattern:
    """A layout such as `{site}/{date}/{patient}_{eye}`, matched against the end of a path.

    `*` stands for any text within one name. The extension may be left out.
    """

    def __init__(self, text: str) -> None:
        text = text.replace("\\", "/").removeprefix("./")
        names = re.findall(r"\{(.*?)\}", text)
        if not names or set(names) - set(_PLACEHOLDERS):
            known = ", ".join(f"{{{name}}}" for name in _PLACEHOLDERS)
            raise RetinakitError(f"The pattern {text!r} must be made from {known}.")
        expression = ""
        for part in re.split(r"(\{.*?\}|\*)", text):
            name = part[1:-1]
            if not (part.startswith("{") and name in _PLACEHOLDERS):
                expression += "[^/]*?" if part == "*" else re.escape(part)
            elif f"(?P<{name}>" in expression:
                expression += f"(?P={name})"
            else:
                expression += f"(?P<{name}>{_PLACEHOLDERS[name]})"
        self._expression = re.compile(expression, re.IGNORECASE)
        self.text = text
        self.depth = text.count("/") + 1
        """How many of a path's last parts the pattern covers."""

    def match(self, path: PurePath) -> Identity | None:
        """The ids in `path`, or None if it does not fit."""
        whole = "/".join(path.parts[-self.depth :])
        for candidate in (whole.removesuffix(path.suffix), whole):
            if found := self._expression.fullmatch(candidate):
                values = dict.fromkeys(_PLACEHOLDERS, "") | found.groupdict()
                return Identity(
                    patient=values["patient"],
                    eye=EYE_SPELLINGS.get(values["eye"].casefold()),
                    site=values["site"],
                    visit=visit_of(values["date"], values["visit"]),
                    field=values["field"],
                )
        return None


def suggest_pattern(paths: Sequence[Path]) -> Pattern | None:
    """The usual pattern that pairs most of the first files' eyes, if any fits half of them."""
    sample = [path.absolute() for path in paths[:_NAMES_TRIED]]
    # A folder would pair any two eyes in it, so it is taken for the patient only as a last resort.
    for layouts in (_IN_NAMES, _IN_FOLDERS):
        spellings = product(layouts, ("", "_*"), "_- ")
        patterns = [Pattern((layout + end).replace("_", gap)) for layout, end, gap in spellings]
        best = max(patterns, key=lambda pattern: _fit(pattern, sample))
        if 2 * _fit(best, sample)[1] >= len(sample):
            return best
    return None


def _fit(pattern: Pattern, paths: Sequence[Path]) -> tuple[int, int]:
    """How many paths get a patient who has both eyes, and how many get a patient at all."""
    eyes: dict[str, list[Eye | None]] = defaultdict(list)
    for found in map(pattern.match, paths):
        # With nothing between them, the last letter of any word could pass for an eye.
        if found and found.patient and ("}{" not in pattern.text or found.patient[-1].isdigit()):
            eyes[found.patient].append(found.eye)
    paired = [each for each in eyes.values() if len(set(each)) == 2]
    return sum(map(len, paired)), sum(map(len, eyes.values()))
