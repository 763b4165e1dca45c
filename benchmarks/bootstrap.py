"""Time `retinakit evaluate` on a large table, against a bootstrap loop over scikit-learn.

The whole command is timed: start-up, reading the CSV, every metric, the figures and the report.
The loop computes fewer metrics and reads nothing. It would take most of an hour, so a few of its
draws are timed and multiplied up.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from interfaces_inputs import simulate
from sklearn import metrics
from timing import RETINAKIT, timed


def scikit_learn(labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    hot, called = np.eye(scores.shape[1])[labels], scores.argmax(axis=1)
    return {
        "accuracy": metrics.accuracy_score(labels, called),
        "f1": metrics.f1_score(labels, called, average=None).mean(),
        "kappa": metrics.cohen_kappa_score(labels, called),
        "auroc": metrics.roc_auc_score(hot, scores, average=None).mean(),
        "aupr": metrics.average_precision_score(hot, scores, average=None).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=39)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--loop-draws", type=int, default=10, help="timed draws of the loop")
    options = parser.parse_args()
    labels, scores = simulate(options.rows, options.classes)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = pd.DataFrame(scores).add_prefix("p_").assign(label=labels)
        table.to_csv(path := folder / "predictions.csv", index_label="image")
        command = [RETINAKIT, "evaluate", path, "--out", folder / "out", "--draws", options.draws]
        seconds, cpu_seconds, megabytes = timed(*command)
        ours = json.loads((folder / "out" / "metrics.json").read_text())["overall"]

    gap = max(abs(ours[name]["value"] - v) for name, v in scikit_learn(labels, scores).items())
    rng, start = np.random.default_rng(0), time.perf_counter()
    for _ in range(options.loop_draws):
        drawn = rng.integers(options.rows, size=options.rows)
        scikit_learn(labels[drawn], scores[drawn])
    loop = (time.perf_counter() - start) / options.loop_draws * options.draws

    print(f"{options.rows:,} rows, {options.classes} classes, {options.draws:,} draws")
    print(f"retinakit evaluate: {seconds:.1f} s, {cpu_seconds:.1f} s of CPU")
    print(f"peak memory: {megabytes:.0f} MB")
    print(f"scikit-learn loop: {loop:.0f} s, from {options.loop_draws} draws")
    print(f"speed-up: {loop / seconds:.0f} times; largest difference in a metric: {gap:.1e}")


if __name__ == "__main__":
    main()
