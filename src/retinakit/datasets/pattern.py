"""Read patient, eye, site and visit from where a file lies and what it is called."""

import re
from pathlib import PurePath

from retinakit.clinical.identity import EYE_SPELLINGS, Identity
from retinakit.errors import RetinakitError
from retinakit.tables.days import visit_of

_ANY_NAME = "[^/]+?"
_PLACEHOLDERS = {
    "patient": _ANY_NAME,
    "eye": "|".join(EYE_SPELLINGS),
    "site": _ANY_NAME,
    "visit": _ANY_NAME,
    "date": _ANY_NAME,
    "field": _ANY_NAME,
}


class Pattern:
    """Such as `{site}/{date}/{patient}_{eye}_{field}`, matched against the end of a path.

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
        self.depth = text.count("/") + 1
        """How many of a path's last parts the pattern covers."""

    def match(self, path: PurePath) -> Identity | None:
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
