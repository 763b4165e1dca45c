import numpy as np
import pytest

from retinakit.datasets.dataset import read_dataset
from retinakit.errors import RetinakitError
from retinakit.tables.spreadsheet import write_table


@pytest.fixture
def table(tmp_path):
    def write(**columns):
        count = len(next(iter(columns.values())))
        for number in range(count):
            (tmp_path / f"{number}.jpg").touch()
        columns = {"image": [f"{number}.jpg" for number in range(count)], **columns}
        rows = ({name: cells[row] for name, cells in columns.items()} for row in range(count))
        write_table(tmp_path / "labels.csv", list(columns), rows)
        return tmp_path / "labels.csv"

    return write


@pytest.fixture
def folders(tmp_path):
    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return make


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["1", "0"], "binary", ("0", "1")),
        (["Yes", "no", "NA"], "binary", ("no", "Yes")),
        (["glaucoma", "Normal"], "binary", ("Normal", "glaucoma")),
        (["dme", "no_dme"], "binary", ("no_dme", "dme")),
        (["amd", "AMD.", "amd", "dr", "None"], "multiclass", ("amd", "dr", "None")),
        (["007", "010", "1.0"], "multiclass", ("1.0", "007", "010")),
        (["10.0", "1.1", "0.0", "29.1"], "multiclass", ("0.0", "1.1", "10.0", "29.1")),
        (["4", "0", "1", "2"], "ordinal", ("0", "1", "2", "4")),
        (["severe", "none", "mild"], "ordinal", ("none", "mild", "severe")),
        ([str(n) for n in range(39)] * 2, "multiclass", tuple(map(str, range(39)))),
        ([str(n) for n in range(40, 80)] * 3, "regression", ()),
        (["0,35", "0,6", "0,72"], "regression", ()),
        (["dr; amd", "DR|drusen", "amd"], "multilabel", ("amd", "dr", "drusen")),
    ],
)
def test_the_target_is_inferred(table, labels, task, classes):
    target = read_dataset(table(label=labels)).target
    assert (target.task, target.classes) == (task, classes)
    assert task in str(target)


def test_the_task_can_be_overridden(table):
    path = table(Grade=["2", "0", "1"])
    assert read_dataset(path, labels=["grade"], task="regression").truth.tolist() == [2, 0, 1]
    assert read_dataset(path, labels=["grade"], task="multi-class").target.task == "multiclass"
    with pytest.raises(RetinakitError, match="3 classes"):
        read_dataset(path, labels=["grade"], task="binary")
    with pytest.raises(RetinakitError, match="not one of"):
        read_dataset(path, labels=["grade"], task="ranking")


def test_the_order_of_grades_is_not_guessed(table):
    with pytest.raises(RetinakitError, match="order of the grades"):
        read_dataset(table(label=["small", "large", "tiny"]), task="ordinal")


def test_unknown_cells_of_a_multilabel_target_stay_unknown(table):
    dataset = read_dataset(table(dr=["1", "", "no"], amd=["?", "", "1.0"]), labels=["dr", "amd"])
    np.testing.assert_array_equal(dataset.truth, [[1, np.nan], [0, 1]])
    assert dataset.notes == ("Left out 1 without a label (row 3).",)


def test_every_fault_is_named_by_row_at_once(table):
    images = ["0.jpg", "gone.jpg", "", "0.jpg", "4.jpg"]
    splits = ["Train", "VALIDATION", "test", "test", "holdout"]
    path = table(image=images, split=splits, a=["1", "0", "0", "0", "2"], b=["0"] * 5)
    with pytest.raises(RetinakitError) as error:
        read_dataset(path, labels=["a", "b"])
    assert [line.strip() for line in str(error.value).splitlines()[1:]] == [
        "row 3: the image 'gone.jpg' does not exist.",
        "row 4: the image cell is empty.",
        "row 5: the image '0.jpg' is already in row 2.",
        "row 6: a '2' is not 1, 0, or empty for unknown.",
        "row 6: split 'holdout' is not train, val or test.",
    ]


@pytest.mark.parametrize("numbers", [range(40, 60), [0, 1, 2, 3] * 5, [0, 1] * 10])
def test_a_slip_among_numbers_is_a_fault_and_not_a_class(table, numbers):
    with pytest.raises(RetinakitError, match="row 22: label '6o' is not a number"):
        read_dataset(table(label=[*map(str, numbers), "6o"]))


def test_many_slips_among_measurements_are_still_not_classes(table):
    with pytest.raises(RetinakitError, match=r"(?s)2 faults.*row 6: label '#DIV/0!' is not a num"):
        read_dataset(table(label=["61.5", "48.2", "70", "55.7", "#DIV/0!", "not done"]))


def test_links_to_one_file_or_its_folder_share_a_group(table, tmp_path):
    (tmp_path / "link.jpg").symlink_to("0.jpg")
    (tmp_path / "here").symlink_to(".")
    path = table(image=["0.jpg", "1.jpg", "link.jpg", "here/1.jpg", "4"], label=list("ababa"))
    assert read_dataset(path).groups.tolist() == [0, 1, 0, 1, 2]


def test_patients_and_groups_link_rows_even_through_an_unlabelled_one(table):
    dataset = read_dataset(
        table(
            label=["a", "", "b", "a", "b"],
            patient=["p1", "P1", "p2", "", ""],
            group=["", "g", "g", "", ""],
        )
    )
    assert dataset.groups.tolist() == [0, 0, 1, 2]
    assert dataset.joined([5, 6, 6, 7]).groups.tolist() == [0, 0, 0, 1]


def test_a_class_missing_from_one_split_shifts_nothing(folders):
    root = folders(
        *("train/anodr/1.jpg", "train/bmilddr/1.jpg", "train/cmoderatedr/1.jpg"),
        *("Val/cmoderatedr/1.jpg", "test/bmilddr/1.jpg", "test/bmilddr/Thumbs.db", ".DS_Store"),
    )
    dataset = read_dataset(root, task="ordinal")
    assert dataset.target.classes == ("anodr", "bmilddr", "cmoderatedr")
    assert sorted(zip(dataset.table["split"], dataset.truth, strict=True)) == [
        *[("test", 1), ("train", 0), ("train", 1), ("train", 2), ("val", 2)]
    ]


def test_folders_round_the_classes_are_not_classes(folders):
    root = folders("Original Dataset/CSC [Color]/1.jpg", "Augmented Dataset/Healthy/p1/1.jpg")
    dataset = read_dataset(root)
    assert dataset.target.classes == ("Healthy", "CSC [Color]")
    assert "split" not in dataset.table


def test_a_folder_with_its_own_table_is_read_from_it(table):
    assert read_dataset(table(label=["a", "b"]).parent).target.classes == ("a", "b")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.jpg"], "class folders"),
        (["notes.txt"], "no images"),
        (["a/1.jpg", "a/2.jpg"], "1 class"),
        (["train/a/1.jpg", "extra/a/1.jpg"], "outside the train"),
    ],
)
def test_unusable_folders_are_refused(folders, names, message):
    with pytest.raises(RetinakitError, match=message):
        read_dataset(folders(*names))
