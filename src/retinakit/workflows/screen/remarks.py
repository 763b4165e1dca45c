"""What `screen` tells its user about a batch as a whole."""

from collections.abc import Iterator, Mapping, Sequence

from retinakit.clinical.grading import Note
from retinakit.datasets.inputs import Input
from retinakit.datasets.pattern import suggest_pattern
from retinakit.screening.result import Result

_NAMES_SHOWN = 4
_WELL_NAMED = 0.75


def on_names(
    inputs: Sequence[Input], results: Sequence[Result], pattern: str | None
) -> Iterator[str]:
    """If many photographs lack a patient: how the first were read, and a pattern that fits."""
    lacking = [x for x in results if not (x.identity.patient or x.error) or _unmatched(x)]
    if len(results) < 2 or len(lacking) <= (1 - _WELL_NAMED) * len(results):
        return
    fault = "have no patient id" if pattern is None else "do not fit the pattern, or have no id"
    yield f"{len(lacking):,} of {len(results):,} photographs {fault}. The first were read as:"
    yield from (f"  {result.image}: {_reading(result)}" for result in results[:_NAMES_SHOWN])
    suggested = suggest_pattern([item.path for item in inputs])
    if suggested is None or suggested.text == pattern:
        yield (
            'Name the files as in 007_left.jpg and add --pattern "{patient}_{eye}", or list them '
            "in a table with image, patient and eye columns."
        )
        return
    yield f'Try --pattern "{suggested.text}", if this is right:'
    for item, result in zip(inputs[:_NAMES_SHOWN], results, strict=False):
        if identity := suggested.match(item.path.absolute()):
            yield f"  {item.name}: {_reading(Result('', identity, result.grade))}"


def on_columns(details: Sequence[Mapping[str, list[str]]]) -> Iterator[str]:
    """Name the table's unread columns that differ within a visit, and so might part it."""
    if differing := sorted({x for cells in details for x in cells if len(cells[x]) > 1}):
        yield (
            f"Rows of one visit differ in {', '.join(map(repr, differing))}. If such a column "
            "tells visits apart, name it site, date or visit."
        )


def _unmatched(result: Result) -> bool:
    return Note.PATTERN_MISMATCH in result.grade.notes


def _reading(result: Result) -> str:
    who = result.identity
    eye = f"{who.eye or 'unknown'} eye{' (from the picture)' * result.eye_inferred}"
    others = (f"{name} {x}" for name in ("site", "visit", "field") if (x := getattr(who, name)))
    return ", ".join([f"patient {who.patient}" if who.patient else "no patient", eye, *others])
