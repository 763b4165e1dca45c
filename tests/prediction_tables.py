"""Simulated predictions, as arrays and as tables."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from retinakit.clinical.conditions import CONDITION_IDS, CONDITIONS
from retinakit.clinical.probabilities import Probabilities
from retinakit.datasets.targets import Task
from retinakit.models.card import BUNDLED, Card
from retinakit.predictions.arrays import Predictions


def arrays(truth, scores, *, task=Task.MULTILABEL, clusters=None, called=None, **columns):
    """`truth` is (N,) or (N, K), and `scores` is the same or has runs in front of (N, K)."""
    truth = np.asarray(truth, float).reshape(len(truth), -1)
    scores = np.asarray(scores, float).reshape(-1, *truth.shape)
    count, width = truth.shape
    if called is None and task is Task.MULTICLASS:
        called = np.eye(width, dtype=bool)[scores.argmax(axis=-1)]
    return Predictions(
        source=Path("table.csv"),
        task=task,
        classes=() if task is Task.REGRESSION else tuple(f"c{n}" for n in range(width)),
        rows=pd.DataFrame({"image": np.arange(count), **columns}).astype(str),
        clusters=np.arange(count) if clusters is None else np.asarray(clusters),
        truth=truth,
        scores=scores,
        called=scores >= 0.5 if called is None else np.reshape(called, scores.shape),
        graded=np.ones(count, bool),
        runs=tuple(map(str, range(len(scores)))),
    )


def classified(rng, labels, classes, skill=1.5):
    """(N, K) probabilities that are calibrated where the classes are equally common."""
    signal = rng.normal(size=(len(labels), classes)) + skill * np.eye(classes)[labels]
    return softmax(skill * signal, axis=1)


def multiclass_table(rows=60, classes=("a", "b", "c"), *, seed=0, skill=1.5):
    labels = np.arange(rows) % len(classes)
    scores = classified(np.random.default_rng(seed), labels, len(classes), skill)
    table = pd.DataFrame(scores, columns=[f"p_{name}" for name in classes])
    table.insert(0, "image", [f"{row:04}.jpg" for row in range(rows)])
    table.insert(1, "label", np.array(list(classes))[labels])
    return table


def screening_logits(rng, conditions, sharpness=1.0):
    """(N, 69) outputs of a screener that mostly finds `conditions`."""
    logits = rng.normal(-5, 1.5, (len(conditions), 69))
    for row, name in zip(logits, conditions, strict=True):
        row[int(name.partition(".")[0])] += 7
        row[30 + CONDITION_IDS.index(name)] += 2
    return sharpness * logits


def results_table(logits, model=BUNDLED):
    """results.csv from a screener that reports the likeliest condition of each photograph."""
    card, rows = Card.read(model), []
    for number, outputs in enumerate(logits):
        chances = Probabilities.from_logits(outputs, 1, 0.3)
        by_id = dict(zip(CONDITION_IDS, chances.conditions, strict=True))
        likeliest = CONDITIONS[chances.conditions.argmax()]
        rows.append(
            {
                "image": f"photos/{number:04}.jpg",
                "status": "graded",
                "reason": "",
                "referable": likeliest.referable,
                "p_referable": chances.referable,
                "urgency": likeliest.urgency,
                "findings": likeliest.id,
                **{f"p_{name}": chance for name, chance in by_id.items()},
                "dr_level": "none",
                "referable_dr_score": chances.referable_dr,
                "sight_threatening_dr_score": chances.sight_threatening_dr,
                "oedema_score": chances.oedema,
                "p_urgent": chances.urgent,
                "model": f"{card.name} {card.fingerprint}",
            }
        )
    return pd.DataFrame(rows, dtype=object)


def binary(rng, count, separation=1.2, share=0.4):
    truth = rng.random(count) < share
    return truth, expit(rng.normal(size=count) + separation * (truth - 0.5))


def saved(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False)
    return path
