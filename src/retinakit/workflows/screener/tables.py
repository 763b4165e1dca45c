"""A screener's results on labelled examples, as the predictions tables that `evaluate` reads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from retinakit.clinical.conditions import (
    BLUR_CLASS,
    CLASS_COUNT,
    CLASS_OF_CONDITION,
    CONDITION_IDS,
    DR_CLASS,
)
from retinakit.datasets.sources import Example
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.screening.result import Result
from retinakit.screening.screener import Screener

Scored: TypeAlias = list[tuple[Example, Result]]
Row: TypeAlias = dict[str, object]


def screen_examples(screener: Screener, examples: Sequence[Example]) -> Scored:
    """Screen each example as `retinakit screen` would."""
    results = map_in_order(lambda example: screener.screen(example.path), examples)
    bare = (replace(result, picture=None) for result in results)  # 800 kB each
    return list(zip(examples, track(bare, "Scoring", len(examples)), strict=True))


def by_source(scored: Scored) -> dict[str, Scored]:
    """The rows of each source."""
    groups: dict[str, Scored] = {}
    for example, result in scored:
        groups.setdefault(example.source, []).append((example, result))
    return groups


@dataclass(frozen=True)
class Question:
    """A yes-or-no question. What the screener could not grade or tell counts as a yes."""

    name: str
    title: str
    truth: Callable[[Example], float | None]
    score: Callable[[Result], float | None]
    answer: Callable[[Result], bool | None]

    def rows(self, scored: Scored) -> Iterator[Row]:
        """The predictions table's rows, for the examples whose labels settle the question."""
        for example, result in scored:
            if (truth := self.truth(example)) is not None and not np.isnan(truth):
                yield {
                    **_about(example),
                    "label": int(truth),
                    "prediction": int(self.answer(result) is not False),
                    f"p_{self.name}": self.counted_score(result),
                }

    def counted_score(self, result: Result) -> float | None:
        """The score, which is 1 for a photograph that was not graded."""
        return 1.0 if result.referable is None else self.score(result)


def has_severe_dr(example: Example) -> bool:
    """Whether the labels name severe or proliferative retinopathy."""
    return bool(example.evidence.conditions[CONDITION_IDS.index("1.1")] == 1)


def _sight_threatening(example: Example) -> bool | None:
    """Known only in the sources that grade both retinopathy and its oedema."""
    severe = example.evidence.conditions[CONDITION_IDS.index("1.1")]
    if example.oedema and example.evidence.classes[DR_CLASS] == 1:
        return True
    return None if example.oedema is None or np.isnan(severe) else bool(severe)


REFERRAL = Question(
    "referable",
    "Referable or not",
    lambda example: example.evidence.referable,
    lambda result: result.p_referable,
    lambda result: result.referable,
)
QUESTIONS = (
    REFERRAL,
    Question(
        "referable_dr",
        "Referable diabetic retinopathy",
        lambda example: example.evidence.classes.item(DR_CLASS),
        lambda result: result.diabetic.referable_score,
        lambda result: result.diabetic.referable,
    ),
    Question(
        "oedema",
        "Macular oedema",
        lambda example: example.oedema,
        lambda result: result.diabetic.oedema_score,
        lambda result: result.diabetic.oedema,
    ),
    Question(
        "sight_threatening_dr",
        "Sight-threatening diabetic retinopathy: severe, proliferative, or with oedema",
        _sight_threatening,
        lambda result: result.diabetic.sight_threatening_score,
        lambda result: result.diabetic.sight_threatening,
    ),
    Question(
        "glaucoma",
        "Possible glaucoma",
        lambda example: example.evidence.conditions.item(CONDITION_IDS.index("10.0")),
        lambda result: result.probabilities["10.0"],
        lambda result: any(x.id == "10.0" for x in result.findings) if result.findings else None,
    ),
)


def condition_rows(scored: Scored) -> Iterator[Row]:
    """A multi-label table of the 39 conditions, empty where a source does not record one."""
    for example, result in scored:
        truth = zip(CONDITION_IDS, example.evidence.conditions, strict=True)
        yield {
            **_about(example),
            **{f"label_{name}": None if np.isnan(value) else int(value) for name, value in truth},
            "prediction": ";".join(finding.id for finding in result.findings),
            **{f"p_{name}": result.probabilities.get(name, 0.0) for name in CONDITION_IDS},
        }


def has_one_condition(example: Example) -> bool:
    """Whether the labels name one of the 39 conditions, and rule out the others."""
    known = example.evidence.conditions
    return bool(np.isfinite(known).all() and known.sum() == 1)


def single_label_rows(scored: Scored) -> Iterator[Row]:
    """The rows of results.csv, with the one true condition."""
    for example, result in scored:
        label = CONDITION_IDS[example.evidence.named.argmax()]
        yield {**result.row(), "patient": "", "eye": "", **_about(example), "label": label}


def class_rows(scored: Scored) -> Iterator[Row]:
    """A multi-label table of the 30 classes. What was not graded is called blur."""
    for example, result in scored:
        chances = [result.probabilities.get(name, 0.0) for name in CONDITION_IDS]
        totals = np.bincount(CLASS_OF_CONDITION, chances).clip(max=1)
        called = [finding.class_index for finding in result.findings] or [BLUR_CLASS]
        yield {
            **_about(example),
            **{f"label_{n}": int(example.evidence.classes[n]) for n in range(CLASS_COUNT)},
            "prediction": ";".join(map(str, called)),
            **{f"p_{n}": total for n, total in enumerate(totals.tolist())},
        }


def _about(example: Example) -> Row:
    about = example.about
    person = about.get("patient") or about.get("group") or example.path.name
    return {
        "image": example.path.resolve(),
        "source": example.source,
        "group": f"{example.source}/{person}",  # each source numbers its own
        "age": about.get("age"),
        "sex": about.get("sex"),
    }
