"""Time `retinakit evaluate` on a large table, against a bootstrap loop over scikit-learn.

The whole command is timed: start-up, reading the CSV, every metric, the figures and the report.
The loop computes fewer metrics and reads nothing. It would take most of an hour, so a few of its
draws are timed and multiplied up.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import metrics


def simulate(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, classes + 1)
    labels = rng.choice(classes, rows, p=shares / shares.sum())
    signal = rng.normal(size=(rows, classes)) + 3 * np.eye(classes)[labels]
    return labels, softmax(2 * signal, axis=1).round(6)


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
        table.to_csv(folder / "predictions.csv", index_label="image")
        command = [Path(sys.executable).with_name("retinakit"), "evaluate", "predictions.csv"]
        start = time.perf_counter()
        subprocess.run([*command, "--out=out", f"--draws={options.draws}"], cwd=folder, check=True)
        seconds = time.perf_counter() - start
        ours = json.loads((folder / "out" / "metrics.json").read_text())["overall"]
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)

    gap = max(abs(ours[name]["value"] - v) for name, v in scikit_learn(labels, scores).items())
    rng, start = np.random.default_rng(0), time.perf_counter()
    for _ in range(options.loop_draws):
        drawn = rng.integers(options.rows, size=options.rows)
        scikit_learn(labels[drawn], scores[drawn])
    loop = (time.perf_counter() - start) / options.loop_draws * options.draws

    print(f"{options.rows:,} rows, {options.classes} classes, {options.draws:,} draws")
    print(f"retinakit evaluate: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU")
    print(f"peak memory: {usage.ru_maxrss / 1024:.0f} MiB")
    print(f"scikit-learn loop: {loop:.0f} s, from {options.loop_draws} draws")
    print(f"speed-up: {loop / seconds:.0f} times; largest difference in a metric: {gap:.1e}")


if __name__ == "__main__":
    main()
