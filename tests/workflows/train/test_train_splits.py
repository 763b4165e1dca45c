from dataclasses import replace

import pytest

from retinakit import RetinakitError
from retinakit.datasets.dataset import read_dataset
from retinakit.training.recipe import Split
from retinakit.workflows.train.splits import divided, grouped
from tests.training.toy import read, write_dataset


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """A table without patients, whose files are called 0_left, 0_right, 1_left and so on."""
    path = write_dataset(tmp_path_factory.mktemp("named"), 12)
    table = read(path)[["image", "label"]]
    names = [f"{row // 2}_{('left', 'right')[row % 2]}.png" for row in range(12)]
    for old, new in zip(table["image"], names, strict=True):
        (path.parent / old).rename(path.parent / new)
    table.assign(image=names).to_csv(path, index=False)
    return read_dataset(path)


def test_eyes_that_names_pair_are_drawn_together_unless_a_column_says_otherwise(named, tmp_path):
    rows = divided(grouped(named, tmp_path), Split(), 0).table
    for column in ("split", "group"):
        assert list(rows[column][::2]) == list(rows[column][1::2])
    strangers = replace(named, table=named.table.assign(patient=list("abcdefghijkl")))
    assert len(set(grouped(strangers, tmp_path).groups)) == 12


def test_a_leaking_split_keeps_its_test_rows_and_then_its_validation_rows(named, tmp_path):
    given = ["train", "test", "val", "test", "train", "val", *["train"] * 6]
    rows = divided(grouped(named, tmp_path), Split(), 0, given)
    assert list(rows.table["split"][:7]) == ["", "test", "", "test", "", "val", "train"]
    with pytest.raises(RetinakitError, match=r"no rows for train.*splits leak"):
        divided(grouped(named, tmp_path), Split(), 0, ["train", "val"] * 6)
