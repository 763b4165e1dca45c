"""Agreement between graders."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import Floats, Predictions
from retinakit.stats.estimate import Estimate, from_draws
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import Summary, summarise


def reader_summaries(table: Predictions, bootstrap: Bootstrap) -> dict[str, Summary]:
    """Each reader's figures against the truth, on the rows that they read."""
    read = {name: table.decided_by(labels) for name, labels in table.readers.items()}
    return {name: summarise(rows, bootstrap) for name, rows in read.items() if len(rows)}


def pairwise_agreement(table: Predictions, bootstrap: Bootstrap) -> dict[tuple[str, str], Summary]:
    """The agreement of each pair of readers, on the rows that both read."""
    pairs = {
        (first, second): replace(table, truth=ours).decided_by(theirs)
        for (first, ours), (second, theirs) in combinations(table.readers.items(), 2)
    }
    return {pair: summarise(rows, bootstrap) for pair, rows in pairs.items() if len(rows)}


def fleiss_kappa(table: Predictions, bootstrap: Bootstrap) -> Estimate:
    """Fleiss' kappa among all readers, on the rows that all of them read."""
    readers, votes = len(table.readers), np.sum(list(table.readers.values()), axis=0)
    if len(table.classes) == 1:
        votes = np.hstack([votes, readers - votes])
    complete = ~np.isnan(votes).any(axis=1)
    exclusive = table.task is Task.MULTICLASS or len(table.classes) == 1
    if not exclusive or not complete.any() or (votes[complete].sum(axis=1) != readers).any():
        return Estimate(None, reason="needs rows to which every reader gave one class")
    votes = votes[complete]
    agreeing = (votes * (votes - 1)).sum(axis=1) / (readers * (readers - 1))

    def measure(weights: Floats) -> dict[str, Floats]:
        n = weights.sum(axis=0)
        chance = ((votes.T @ weights / (readers * n)) ** 2).sum(axis=0)
        return {"kappa": (agreeing @ weights / n - chance) / (1 - chance)}

    values = bootstrap(measure, table.clusters[complete])["kappa"]
    return from_draws(values[0], values[1:], "the readers gave only one class")
