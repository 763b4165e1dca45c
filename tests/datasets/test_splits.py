from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.splits import by_date, describe_leaks, find_leaks, holdout, k_fold
from retinakit.datasets.targets import Target, Task
from retinakit.errors import RetinakitError


def dataset(truth, groups=None, task=Task.MULTICLASS, **columns):
    names = [f"{row}.jpg" for row in range(len(truth))]
    return Dataset(
        source=Path("labels.csv"),
        table=pd.DataFrame({"image": names, **columns}, range(2, len(names) + 2)),
        paths=tuple(map(Path, names)),
        groups=np.arange(len(names)) if groups is None else np.array(groups),
        target=Target(task, ("label",), ()),
        truth=np.array(truth),
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12))), st.integers(0, 9))
def test_no_group_is_divided_and_no_part_is_empty(rows, seed):
    data = dataset(*zip(*rows, (0, 0), (0, 1), (1, 2), strict=True))
    for parts in (holdout(data, seed=seed), k_fold(data, 3, seed=seed)):
        assert len(set(parts)) == 3
        assert not find_leaks(data, parts)


@given(st.lists(st.integers(5, 60), min_size=1, max_size=5), st.integers(2, 5), st.integers(0, 9))
def test_folds_differ_by_at_most_two_cases_of_any_class(sizes, folds, seed):
    data = dataset(np.repeat(np.arange(len(sizes)), sizes))
    counts = pd.crosstab(data.truth, k_fold(data, folds, seed=seed))
    assert counts.shape[1] == folds
    assert np.ptp(counts.to_numpy(), axis=1).max() <= 2


def test_each_class_is_shared_in_proportion_and_the_rarest_is_trained_on():
    data = dataset([0] * 200 + [1] * 20 + [2])
    counts = pd.crosstab(data.truth, holdout(data))[["train", "val", "test"]]
    assert counts.to_numpy().tolist() == [[140, 30, 30], [14, 3, 3], [1, 0, 0]]


def test_large_and_small_patients_reach_every_split():
    sizes = [128] * 20 + [1] * 100
    groups = np.repeat(np.arange(len(sizes)), sizes)
    splits = holdout(dataset((groups % 5 == 0).astype(int), groups))
    assert set(splits[groups < 20]) == set(splits[groups >= 20]) == {"train", "val", "test"}
    assert np.mean(splits == "train") == pytest.approx(0.7, abs=0.08)


def test_rare_findings_and_numbers_are_stratified_too():
    findings = np.zeros((100, 2))
    findings[:5, 0], findings[3:13, 1], findings[90:, 1] = 1, 1, np.nan
    folds = k_fold(dataset(findings, task=Task.MULTILABEL))
    assert np.bincount(folds[:5]).tolist() == [1] * 5
    assert np.bincount(folds[3:13]).tolist() == [2] * 5
    folds = k_fold(dataset(np.arange(100.0), task=Task.REGRESSION))
    assert np.bincount(folds[90:]).tolist() == [2] * 5


def test_the_seed_alone_decides():
    data = dataset([0, 1] * 30)
    assert list(holdout(data, seed=1)) == list(holdout(data, seed=1)) != list(holdout(data, seed=2))


def test_given_splits_are_kept_and_a_missing_one_is_drawn_from_train():
    splits = holdout(dataset([0, 1] * 15, split=["train"] * 20 + ["test"] * 10))
    assert set(splits[:20]) == {"train", "val"}
    assert set(splits[20:]) == {"test"}


def test_given_splits_that_leak_are_reported():
    data = dataset([0] * 4, [0, 1, 0, 2], split=["train", "train", "test", "val"])
    (leak,) = find_leaks(data)
    assert leak.rows == (0, 2)
    assert "0.jpg (train) and 2.jpg (test)" in describe_leaks([leak])
    assert describe_leaks(find_leaks(dataset([0, 0], [0, 0]))) == ""


def test_by_date_trains_on_the_past_and_a_returning_patient_goes_by_the_last_visit():
    dates = [f"{day}/01/2024" for day in range(1, 21)]
    splits = by_date(dataset([0] * 20, [19, *range(1, 20)], Date=dates), val=0.2, test=0.2)
    assert list(splits) == ["test"] + ["train"] * 12 + ["val"] * 4 + ["test"] * 3


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (lambda: holdout(dataset([0, 1, 0], [0, 0, 1])), "2 separate patients"),
        (lambda: holdout(dataset([0] * 9), val=0.5, test=0.5), "no valid split"),
        (lambda: holdout(dataset([0], split=["test"])), "no train rows"),
        (lambda: k_fold(dataset([0] * 9), 1), "at least 2"),
        (lambda: by_date(dataset([0] * 2)), "no column named 'date'"),
        (lambda: by_date(dataset([0] * 2, date=["2024-01-01", ""])), "row 3: date is missing"),
        (lambda: by_date(dataset([0] * 9, date=["2024-01-01"] * 9)), "too few different dates"),
    ],
)
def test_impossible_splits_are_refused(split, message):
    with pytest.raises(RetinakitError, match=message):
        split()
