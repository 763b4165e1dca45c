"""The service's words: those of `screen`, its own phrases by their English text, and letters."""

import ast
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from string import Formatter

from jinja2 import Environment, nodes

from retinakit.errors import RetinakitError
from retinakit.reports.screening.wording import Wording
from retinakit.service.errors import RefusalError
from retinakit.settings import faults_named, read_toml

PATIENT_FIELDS = ("name", "patient", "birth_date", "doctor", "site", "due", "appointment")
CASE_FIELDS = ("date", "outcome", "findings", "action", "deadline", "standing", "note")

_PACKAGE = Path(__file__).parent
_WITHOUT_CASE = ("recall", "missed")


class ServiceWording(Wording):
    """A wording whose `service` and `letters` tables are checked and ready to use."""

    @classmethod
    def checked(cls, path: Path) -> "ServiceWording":
        """Read the file at `path`, or give the English wording if there is none."""
        words, letters = (
            cls.read(path if path.exists() else None),
            read_toml(_PACKAGE / "letters.toml"),
        )
        with faults_named(path):
            for english, translation in words.service.items():
                _check_placeholders(translation, placeholders(english))
            for kind, letter in words.letters.items():
                if kind not in letters:
                    raise ValueError(f"[letters] has no {kind}. It has {', '.join(letters)}.")
                more = () if kind in _WITHOUT_CASE else CASE_FIELDS
                _check_placeholders(letter, (*PATIENT_FIELDS, *more))
        return words.model_copy(update={"letters": letters | words.letters})

    def say(self, english: str, /, **values: object) -> str:
        """Translate a phrase, and fill in its placeholders."""
        text = self.service.get(english) or english
        return text.format_map(values) if values else text

    def refusal(self, error: Exception) -> str:
        """Return an error's message, translated if it is the service's own."""
        return (
            self.say(error.text, **error.values) if isinstance(error, RefusalError) else str(error)
        )

    def write(self, path: Path) -> None:
        """Write a new wording file with every table and phrase, ready to translate."""
        tables = self.model_dump(mode="json")
        tables["service"] = {english: self.say(english) for english in all_phrases()}
        try:
            with path.open("x", encoding="utf-8") as stream:
                stream.write(
                    "# Translate the right side of each line, and keep its {placeholders}.\n"
                )
                for name, table in tables.items():
                    stream.write(f"\n[{name}]\n")
                    stream.writelines(_toml_lines(table))
        except OSError as error:
            raise RetinakitError(f"Cannot write {path}: {error.strerror}.") from None


def placeholders(text: str) -> list[str]:
    """Return what stands between each pair of braces."""
    parts = Formatter().parse(text)
    return [f"{name}{spec or ''}{how or ''}" for _, name, spec, how in parts if name is not None]


def all_phrases() -> list[str]:
    """Find every English phrase that the code and the pages translate."""
    found: list[object] = []
    for path in sorted(_PACKAGE.glob("web/templates/**/*.html")):
        for call in Environment().parse(path.read_text("utf-8")).find_all(nodes.Call):
            if getattr(call.node, "name", "") == "_":
                found.append(getattr(call.args[0], "value", None))
    for path in sorted(_PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and node.args and _translates(ast.unparse(node.func)):
                found.append(getattr(node.args[0], "value", None))
    return list(dict.fromkeys(text for text in found if isinstance(text, str)))


def _translates(callee: str) -> bool:
    refusals = callee.endswith("Error") and callee not in ("RetinakitError", "ValueError")
    return refusals or callee.endswith(("say", "phrase", "super().__init__"))


def _check_placeholders(text: str, allowed: Iterable[str]) -> None:
    if unknown := set(placeholders(text)).difference(allowed):
        offered = ", ".join(f"{{{name}}}" for name in allowed) or "no placeholder"
        raise ValueError(f"{text[:40]!r} uses {{{unknown.pop()}}}. It may use {offered}.")


def _toml_lines(table: Mapping[str, object]) -> Iterator[str]:
    for key, value in table.items():
        cell = json.dumps(value, ensure_ascii=False)  # JSON's strings and numbers are TOML's too
        yield f"{json.dumps(key, ensure_ascii=False)} = {cell}\n"
