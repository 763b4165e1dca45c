"""Screen labelled examples, and measure the results source by source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from pydantic import JsonValue
from sklearn.metrics import roc_auc_score

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.sources import Example
from retinakit.datasets.spreadsheet import write_table
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.screening.result import Result
from retinakit.screening.screener import Screener

Scored: TypeAlias = list[tuple[Example, Result]]


def screen_examples(model: Path, examples: Sequence[Example]) -> Scored:
    screener = Screener(model, concurrent=True)
    results = map_in_order(lambda example: screener.screen(example.path), examples)
    bare = (replace(result, picture=None, heat=None) for result in results)  # 300 kB each
    return list(zip(examples, track(bare, "Scoring", len(examples)), strict=True))


def figures(scored: Scored) -> dict[str, JsonValue]:
    sources = dict.fromkeys(example.source for example, _ in scored)
    by_source = {name: [pair for pair in scored if pair[0].source == name] for name in sources}
    return {name: _figures(rows) for name, rows in {"pooled": scored, **by_source}.items()}


def _figures(scored: Scored) -> JsonValue:
    """Ungraded photographs count as referred; those with no probabilities miss in top-1."""
    hits = [_top_1_is_named(*pair) for pair in scored if pair[0].evidence.named.any()]
    known = [pair for pair in scored if pair[0].evidence.referable is not None]
    truth = np.array([example.evidence.referable for example, _ in known], dtype=bool)
    referred = np.array([result.referable is not False for _, result in known], dtype=bool)
    scores = [_referral_score(result) for _, result in known]
    both = truth.any() and not truth.all()
    return {
        "images": len(scored),
        "ungraded": sum(result.referable is None for _, result in scored),
        "with_a_condition": len(hits),
        "top_1": _share(hits),
        "referable": int(truth.sum()),
        "not_referable": int((~truth).sum()),
        "sensitivity": _share(referred[truth].tolist()),
        "specificity": _share((~referred[~truth]).tolist()),
        "auroc": round(roc_auc_score(truth, scores), 4) if both else None,
    }


def _top_1_is_named(example: Example, result: Result) -> bool:
    chances = list(result.probabilities.values())
    return bool(chances and example.evidence.named[np.argmax(chances)])


def _referral_score(result: Result) -> float | None:
    return 1.0 if result.referable is None else result.p_referable


def _share(flags: list[bool]) -> float | None:
    return round(sum(flags) / len(flags), 4) if flags else None


def write_predictions(path: Path, scored: Scored) -> None:
    """A multi-label predictions table of the 39 conditions and `referable`."""
    rows = [_prediction(*pair) for pair in scored]
    write_table(path, list(rows[0]), rows)


def _prediction(example: Example, result: Result) -> dict[str, object]:
    evidence = example.evidence
    # Where the labels name several conditions, they may mean any one of them.
    open_question = evidence.unknown | (evidence.named & (evidence.named.sum() > 1))
    truth = dict(zip(CONDITION_IDS, np.where(open_question, np.nan, evidence.named), strict=True))
    labels = {**truth, "referable": np.nan if evidence.referable is None else evidence.referable}
    chances = {name: result.probabilities.get(name, 0.0) for name in CONDITION_IDS}
    called = [finding.id for finding in result.findings]
    return {
        "image": example.path.resolve(),
        "source": example.source,
        **{f"label_{name}": None if np.isnan(v) else int(v) for name, v in labels.items()},
        "prediction": ";".join(called if result.referable is False else [*called, "referable"]),
        **{f"p_{name}": chance for name, chance in chances.items()},
        "p_referable": _referral_score(result),
    }
