import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinakit.stats.comparison.paired import PValueCorrection, compare
from retinakit.stats.delong import Placements
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import summarise
from tests.prediction_tables import arrays, binary

PROC = """
suppressMessages(library(pROC))
for (rows in split(read.csv(file("stdin")), ~case)) {
  curve <- function(x) roc(rows$truth, x, levels = c(0, 1), direction = "<")
  test <- roc.test(curve(rows$a), curve(rows$b), method = "delong", paired = TRUE)
  interval <- ci.auc(curve(rows$a), method = "delong")
  cat(format(c(interval, test$conf.int, test$p.value), digits = 15), "\\n")
}
"""
tied_scores = st.lists(st.integers(0, 5), min_size=1, max_size=12)


def test_intervals_and_paired_tests_are_those_of_proc(program):
    rscript = program("Rscript")
    if subprocess.run([rscript, "-e", "library(pROC)"], capture_output=True).returncode:
        pytest.skip("R's pROC is not installed")
    rng, cases, ours = np.random.default_rng(0), [], []
    # Without ties, with many, with only 0 and 1, and with an interval that is cut at 1.
    settings = [(200, 9, 1), (500, 1, 1), (60, 0, 1), (36, 2, 2.5), (3000, 2, 0.2)]
    for case, (count, digits, separation) in enumerate(settings):
        truth, a = binary(rng, count, separation)
        a, b = a.round(digits), (0.6 * a + 0.4 * rng.random(count)).round(digits)
        cases.append(pd.DataFrame({"case": case, "truth": 1 * truth, "a": a, "b": b}))
        pair = {n: summarise(arrays(truth, s), Bootstrap(0)) for n, s in (("a", a), ("b", b))}
        (test,) = (t for t in compare(pair, PValueCorrection.HOLM) if t.metric == "auroc")
        area, gap = Placements.of(1.0 * truth, a[None]).interval(), test.difference
        assert count < 200 or pair["a"].overall["auroc"] == area
        ours.append([area.low, area.value, area.high, gap.low, gap.high, test.p])
    table = pd.concat(cases).to_csv(index=False)
    printed = subprocess.check_output([rscript, "-e", PROC], input=table, text=True)
    assert np.array(ours) == pytest.approx(np.loadtxt(printed.splitlines()), abs=1e-9)


@given(tied_scores, tied_scores)
def test_placements_are_the_shares_of_correctly_ordered_pairs(cases, controls):
    wins = np.array([[(a > b) + 0.5 * (a == b) for b in controls] for a in cases])
    truth = np.repeat([1.0, 0.0], [len(cases), len(controls)])
    placements = Placements.of(truth, np.array([cases + controls], float))
    assert placements.cases == pytest.approx(wins.mean(axis=1))
    assert placements.controls == pytest.approx(wins.mean(axis=0))
