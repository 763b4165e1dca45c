"""Hold the shipped weights to stored answers, and to a floor of accuracy."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from retinakit import Screener
from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.sources import SourceColumns, read_examples
from retinakit.training.recipe import read_recipe
from retinakit.workflows.screener.tables import REFERRAL, screen_examples

STORED = {
    "p_referable": 0.019748,
    "p_urgent": 0.019832,
    "p_0.0": 0.95792,
    "p_0.3": 0.016899,
    "p_1.0": 0.010803,
    "p_10.0": 0.0014706,
}
DISC = [122, 546, 315, 767]


def test_the_example_photograph_gets_its_stored_answers(screener, example_photo):
    row = screener.screen(example_photo).row()
    assert (row["status"], row["findings"], row["eye"]) == ("graded", "0.0", "left")
    assert {name: row[name] for name in STORED} == pytest.approx(STORED, rel=0.05)
    assert np.array(row["disc"].split(), int) == pytest.approx(DISC, abs=4)


def validated(data, source, every):
    mapping = read_recipe("bundled").mapping
    examples = read_examples(data, {source: SourceColumns()}, mapping, "val")[::every]
    return screen_examples(Screener(concurrent=True), examples)


@pytest.mark.parametrize(("source", "every", "floor"), [("odir", 3, 0.83), ("idrid", 1, 0.95)])
def test_referral_keeps_its_accuracy(source, every, floor, shared_data):
    rows = list(REFERRAL.rows(validated(shared_data, source, every)))
    assert roc_auc_score([x["label"] for x in rows], [x["p_referable"] for x in rows]) > floor


def test_naming_keeps_its_accuracy(shared_data):
    right = [
        max(result.probabilities, key=result.probabilities.get, default=None)
        == CONDITION_IDS[example.evidence.named.argmax()]
        for example, result in validated(shared_data, "jsiec", 1)
    ]
    assert np.mean(right) > 0.8
