"""Find the visits to which a diseased photograph may belong, though it is filed apart from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

from retinakit.clinical.matching import Words, could_be_one_visit, words_of
from retinakit.screening.result import Result


def beside_disease(visits: Sequence[Sequence[Result]]) -> set[int]:
    """The positions of the visits without a referable photograph that another's nearly matches.

    Ids nearly match if they differ only in punctuation, accents or leading zeros. Photographs of
    a single eye also match an id that begins their own, or, having none, their file's name.
    """
    referable = [any(result.referable for result in visit) for visit in visits]
    known: dict[Words, list[int]] = defaultdict(list)
    for position, visit in enumerate(visits):
        if not referable[position] and visit[0].identity.patient:
            for name in set(_names_of_patient(visit)):
                known[name].append(position)
    return {
        position
        for visit, diseased in zip(visits, referable, strict=True)
        if diseased
        for name in _names_suggested_by(visit)
        for position in known.get(name, ())
        if could_be_one_visit(visit[0].identity, visits[position][0].identity)
    }


def _names_of_patient(visit: Sequence[Result]) -> Iterator[Words]:
    """The id, each file's path as far as the id, and the id in each file's folder."""
    patient = words_of(visit[0].identity.patient)
    yield "id", *patient
    yield "run together", "".join(patient)
    for result in visit:
        folder, _, name = _path_words(result)
        path = (*folder, *name)
        ends = [n for n in range(len(path) + 1) if path[:n][-len(patient) :] == patient]
        yield "path", *path[: max(ends, default=len(path))]
        yield "path", *folder, *patient


def _names_suggested_by(visit: Sequence[Result]) -> Iterator[Words]:
    if patient := words_of(visit[0].identity.patient):
        yield "id", *patient
        if len({result.identity.eye for result in visit} - {None}) < 2:
            yield "run together", "".join(patient)
            yield from (("id", *patient[:end]) for end in range(1, len(patient)))
        return
    folder, above, name = _path_words(visit[0])
    yield from (("path", *folder[:end]) for end in range(1, len(folder) + 1))
    for start in (folder, above):
        yield from (("path", *start, *name[:end]) for end in range(1, len(name) + 1))


def _path_words(result: Result) -> tuple[Words, Words, Words]:
    """Those of the file's folder, of the folder above that, and of its name."""
    path = PureWindowsPath(result.image)  # which takes either slash
    return words_of(str(path.parent)), words_of(str(path.parent.parent)), words_of(path.stem)
