"""Every metric as a function of row weights, so that a bootstrap draw never sorts or copies rows.

Weights are (N, B). A figure comes back as (B,), or as (K, B) under a name that starts with
`class_`. NaN means undefined.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import Flags, Floats, Predictions
from retinakit.stats.estimate import Z
from retinakit.stats.resampling import Measure

CALIBRATION_BINS = 15
PER_CLASS = "class_"
COUNTS = ("tp", "fp", "fn", "tn")
_MACRO = ("sensitivity", "specificity", "precision", "npv", "f1", "jaccard", "auroc", "aupr")
_WEIGHTED = ("sensitivity", "specificity", "precision", "f1", "auroc", "aupr")


def measure_of(table: Predictions, run: int) -> Measure:
    """The function from row weights to every figure of one run."""
    if table.task is Task.REGRESSION:
        return _regression(table.truth[:, 0], table.scores[run, :, 0])
    exclusive = table.task is Task.MULTICLASS
    parts = [_decisions(table.truth, table.called[run], exclusive)]
    if table.scored:
        parts.append(_probabilities(table.truth, table.scores[run], exclusive))
    if table.sets is not None:
        parts.append(_conformal(table.truth, table.sets[run]))

    def measure(weights: Floats) -> dict[str, Floats]:
        figures = {name: values for part in parts for name, values in part(weights).items()}
        cases = figures["class_tp"] + figures["class_fn"]
        for name in (*_MACRO, "kappa", "mcc", "brier", "ece"):
            if (by_class := figures.get(PER_CLASS + name)) is not None:
                if name == "precision":
                    # Or a model would gain by never naming a hard class.
                    by_class = np.where(cases > 0, np.nan_to_num(by_class), by_class)
                elif name in ("specificity", "npv") and len(cases) > 1:
                    # Classes that nobody has would bring these close to 1.
                    by_class = np.where(cases > 0, by_class, np.nan)
                figures.setdefault(name, _average(by_class, np.ones_like(cases)))
                if name in _WEIGHTED:
                    figures[f"weighted_{name}"] = _average(by_class, cases)
        return figures

    return measure


def calibration_bin(scores: Floats) -> NDArray[np.intp]:
    """The bin of each probability. Bins have equal widths, and are closed on the right."""
    return np.searchsorted(np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS, scores)


def rows_right(truth: Floats, called: Flags) -> Flags:
    """Whether every known label of a row was called as it is."""
    return np.asarray((np.isnan(truth) | (called == (truth == 1))).all(axis=-1))


def _average(by_class: Floats, shares: Floats) -> Floats:
    """Over the classes in which the figure is defined."""
    defined = np.isfinite(by_class)
    total = np.where(defined, by_class * shares, 0).sum(axis=0)
    return np.asarray(total / (defined * shares).sum(axis=0))


def _summing(*flags: Flags) -> csr_array:
    """A matrix that gives the weight under each column of each (N, K) array."""
    return csr_array(np.hstack(flags).T, dtype=float)


def _binning(bins: NDArray[np.intp], values: Floats, count: int) -> csc_array:
    """A matrix that sums weight times value in each of `count` bins."""
    starts = np.arange(len(bins) + 1, dtype=np.int32)
    return csc_array((values, bins.astype(np.int32), starts), shape=(count, len(bins)))


def _decisions(truth: Floats, called: Flags, exclusive: bool) -> Measure:
    case, control = truth == 1, truth == 0
    tally = _summing(case & called, control & called, case & ~called, np.isnan(truth))
    grades = np.arange(truth.shape[1])
    # A row with no class is ungraded, and so referred: it counts as the highest grade.
    given = np.where(called.any(axis=1), called.argmax(axis=1), grades[-1])
    distance = (case.argmax(axis=1) - given) ** 2.0
    by_row = np.stack([np.ones(len(truth)), rows_right(truth, called), distance])

    def measure(weights: Floats) -> dict[str, Floats]:
        n, right, distances = by_row @ weights
        tp, fp, fn, unknown = np.split(tally @ weights, 4)
        tn = n - tp - fp - fn - unknown
        cases, controls, calls, passes = tp + fn, tn + fp, tp + fp, tn + fn
        accuracy = right / n
        by_class = {
            **dict(zip(COUNTS, (tp, fp, fn, tn), strict=True)),
            "sensitivity": tp / cases,
            "specificity": tn / controls,
            "precision": tp / calls,
            "npv": tn / passes,
            "f1": 2 * tp / (cases + calls),
            "jaccard": tp / (cases + fp),
            "accuracy": (tp + tn) / (cases + controls),
            "kappa": 2 * (tp * tn - fp * fn) / (calls * controls + cases * passes),
            "mcc": (tp * tn - fp * fn) / np.sqrt(cases * controls * calls * passes),
        }
        figures = {
            "accuracy": accuracy,
            "subset_accuracy": accuracy,
            "hamming_loss": (fp + fn).sum(axis=0) / (cases + controls).sum(axis=0),
            **{PER_CLASS + name: values for name, values in by_class.items()},
        }
        if exclusive:
            true, said = cases / n, calls / n
            chance = (true * said).sum(axis=0)
            spread = (1 - (true**2).sum(axis=0)) * (1 - (said**2).sum(axis=0))
            figures["kappa"] = (accuracy - chance) / (1 - chance)
            figures["mcc"] = (accuracy - chance) / np.sqrt(np.where(spread > 0, spread, np.nan))
            said[-1] += (n - calls.sum(axis=0)) / n
            expected = (true * ((grades[:, None] - grades) ** 2.0 @ said)).sum(axis=0)
            figures["quadratic_kappa"] = 1 - distances / n / expected
        return figures

    return measure


def _probabilities(truth: Floats, scores: Floats, exclusive: bool) -> Measure:
    known = ~np.isnan(truth)
    error = np.where(known, scores - truth, 0)
    squared = np.ascontiguousarray(error.T**2)
    rankings = [_ranking(*pair) for pair in zip(truth.T, scores.T, strict=True)]
    gaps = [
        _binning(calibration_bin(column), np.ascontiguousarray(errors), CALIBRATION_BINS)
        for column, errors in zip(scores.T, error.T, strict=True)
    ]
    top = np.arange(len(scores)), scores.argmax(axis=1)
    top_gap = _binning(calibration_bin(scores[top]), error[top], CALIBRATION_BINS)
    unknown = _summing(~known)

    def measure(weights: Floats) -> dict[str, Floats]:
        n = np.einsum("nb->b", weights)
        labelled = n - unknown @ weights
        areas = np.array([_areas(ranking @ weights) for ranking in rankings])
        figures = {
            "class_auroc": areas[:, 0],
            "class_aupr": areas[:, 1],
            "class_brier": squared @ weights / labelled,
            "class_ece": np.array([abs(gap @ weights).sum(axis=0) for gap in gaps]) / labelled,
        }
        if exclusive:
            figures["brier"] = figures["class_brier"].sum(axis=0)
            figures["ece"] = abs(top_gap @ weights).sum(axis=0) / n
        return figures

    return measure


def _ranking(truth: Floats, scores: Floats) -> csc_array:
    """Bins at the distinct scores of the cases, which alone shape both curves.

    The M levels run from the highest score down to one below all. There are three blocks of M
    bins: controls just above a level, controls tied with it, and its cases.
    """
    levels = np.r_[np.unique(-scores[truth == 1]), np.inf]
    level = np.searchsorted(levels, -scores)
    block = (levels[level] == -scores).astype(int) + (truth == 1)
    return _binning(block * len(levels) + level, 1.0 - np.isnan(truth), 3 * len(levels))


def _areas(binned: Floats) -> tuple[Floats, Floats]:
    """AUROC, and average precision."""
    above, tied, cases = np.split(binned, 3)  # (M, B) each
    needless, caught = np.cumsum(above + tied, axis=0), np.cumsum(cases, axis=0)
    pairs = caught[-1] * needless[-1]
    misordered = _weighed(cases, needless) - _weighed(cases, tied) / 2
    flagged = np.add(caught, needless, out=needless).clip(min=1, out=needless)
    precision = np.divide(caught, flagged, out=flagged)
    return (pairs - misordered) / pairs, _weighed(cases, precision) / caught[-1]


def _weighed(weights: Floats, values: Floats) -> Floats:
    return np.asarray(np.einsum("mb,mb->b", weights, values))


def _conformal(truth: Floats, sets: Flags) -> Measure:
    two_sided = sets.shape[1] > truth.shape[1]
    case = np.hstack([truth == 1, truth == 0]) if two_sided else truth == 1
    size = sets.sum(axis=1, keepdims=True).astype(float)
    tally = _summing(case, case & sets)
    sizes = csc_array((case * size).T)

    def measure(weights: Floats) -> dict[str, Floats]:
        cases, covered = np.split(tally @ weights, 2)
        by_class = {"coverage": covered / cases, "set_size": sizes @ weights / cases}
        return {
            **{PER_CLASS + name: values for name, values in by_class.items()},
            **{f"class_control_{name}": v[1:] for name, v in by_class.items() if two_sided},
            "coverage": covered.sum(axis=0) / cases.sum(axis=0),
            "set_size": size[:, 0] @ weights / weights.sum(axis=0),
        }

    return measure


def _regression(truth: Floats, predicted: Floats) -> Measure:
    # Centred, so that large values do not swamp their own variance.
    series = np.stack([truth - truth[0], predicted - truth, predicted + truth - 2 * truth[0]])
    terms = np.vstack([series, series**2])

    def measure(weights: Floats) -> dict[str, Floats]:
        n = weights.sum(axis=0)
        means, squares = np.split(terms @ weights / n, 2)
        spreads = np.where(squares - means**2 > 1e-12 * squares, squares - means**2, 0)
        bias, squared_error = means[1], squares[1]
        _, of_errors, of_sums = spreads * n / (n - 1)
        reach = Z * np.sqrt(of_errors)
        return {
            "mae": abs(series[1]) @ weights / n,
            "rmse": np.sqrt(squared_error),
            "mean_error": bias,
            "r2": 1 - squared_error / np.where(spreads[0] > 0, spreads[0], np.nan),
            "lower_limit_of_agreement": bias - reach,
            "upper_limit_of_agreement": bias + reach,
            # ICC(2,1) of Shrout and Fleiss, for two raters: absolute agreement of single values.
            "icc": (of_sums - of_errors) / (of_sums + of_errors * (1 - 2 / n) + 2 * bias**2),
        }

    return measure
