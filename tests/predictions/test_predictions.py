import numpy as np
import pandas as pd
import pytest

from retinakit import RetinakitError
from retinakit.datasets.targets import Task
from retinakit.predictions.alignment import aligned, main_question
from retinakit.predictions.reading import read_predictions
from tests.prediction_tables import multiclass_table, results_table, saved, screening_logits


@pytest.fixture
def read(tmp_path):
    def read(text, truth=None, **options):
        (tmp_path / "p.csv").write_text(text)
        (tmp_path / "truth.csv").write_text(truth or "")
        return main_question(
            read_predictions(tmp_path / "p.csv", truth and tmp_path / "truth.csv", **options)
        )

    return read


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("y.jpg,b,nan,0.5", "p_a 'nan' is not a probability"),
        ("y.jpg,b,0.5,", "p_b is empty"),
        ("y.jpg,b,1.2,0.5", "p_a '1.2' is not a probability"),
        ("y.jpg,b,0.5,-0.1", "p_b '-0.1' is not a probability"),
        ("y.jpg,b,0.5,inf", "p_b 'inf' is not a probability"),
        ("y.jpg,glaucoma,0.5,0.5", "label 'glaucoma' is not one of the classes"),
        ("./x.jpg,b,0.5,0.5", "the image 'x.jpg' is already in row 2"),
        (",b,0.5,0.5", "the image cell is empty"),
    ],
)
def test_a_bad_cell_is_named_by_its_row(read, row, fault):
    with pytest.raises(RetinakitError, match=f"row 3: {fault}"):
        read(f"image,label,p_a,p_b\nx.jpg,a,0.9,0.1\n{row}\n")


def test_a_table_that_went_through_a_spreadsheet_reads_the_same(read):
    clean = read("image,label,p_0.0,p_1.0,p_1.1\nx,1.0,0.2,0.7,0.1\ny,1.1,0.00001,0.4,0.6\n")
    other = read("Image;Label;P_1.1;P_0.0;P_1.0\ny;1,1;0,6;1E-05;0,4\nx;1;0,1;0,2;0,7\n")
    assert other.classes == clean.classes
    assert np.array_equal(other.truth, clean.truth)
    assert np.array_equal(other.scores, clean.scores)


@pytest.mark.parametrize(
    ("text", "task", "truth", "called"),
    [
        ("image,label,p_dr\nx,yes,0.7\ny,0,0.2", Task.MULTILABEL, [1, 0], [1, 0]),
        ("image,label,p_dr\nx,DR,0.3\ny,normal,0.2", Task.MULTILABEL, [1, 0], [0, 0]),
        ("image,label,prediction,p_a,p_b\nx,a,b,0.7,0.3", Task.MULTICLASS, [1, 0], [0, 1]),
        ("image,label,p_a,p_b\nx,a; b,0.7,0.6", Task.MULTILABEL, [1, 1], [1, 1]),
        ("image,label_a,label_b,p_a,p_b\nx,1,,0.2,0.6", Task.MULTILABEL, [1, np.nan], [0, 1]),
        ("image,label_a,label_b,prediction,p_a,p_b\nx,1,0,,0.6,0", Task.MULTILABEL, [1, 0], [0, 0]),
        ("image,label,prediction\nx,cat,dog", Task.MULTICLASS, [1, 0], [0, 1]),
        ("image,label,prediction\nx,61,58.5", Task.REGRESSION, [61], [0]),
    ],
)
def test_each_kind_of_table_is_recognised(read, text, task, truth, called):
    table = read(text)
    assert table.task is task
    assert np.array_equal(table.truth.ravel(), truth, equal_nan=True)
    assert table.called.ravel().tolist() == called


def test_truth_is_found_under_another_folder_and_what_is_left_out_is_told(read):
    table = read(
        "image,p_a,p_b\n/data/l/1.JPG,1,0\n/data/r/1.JPG,0,1\n/data/2.jpg,0,1\n/data/3.jpg,0,1",
        "image,label,patient\nr\\1.jpg,b,7\nl/1,a,7\n2.jpg,,8\n9.jpg,a,9",
    )
    assert table.truth.tolist() == [[1, 0], [0, 1]]
    assert not table.independent
    assert [note.split()[:3] for note in table.notes] == [
        ["Left", "out", "1"],
        ["1", "image(s)", "of"],
        ["Left", "out", "1"],
    ]


def test_a_name_that_fits_two_images_is_never_guessed(read):
    with pytest.raises(RetinakitError, match=r"could be 'l/1.jpg' or 'r/1.jpg'"):
        read("image,p_a,p_b\nl/1.jpg,1,0\nr/1.jpg,0,1", "image,label\n1.jpg,a\n2.jpg,b")
    with pytest.raises(RetinakitError, match="No image of"):
        read("image,p_a,p_b\nl/1.jpg,1,0", "image,label\nr/1.jpg,a")


def test_paths_are_matched_from_each_tables_folder_and_by_slice(read, tmp_path):
    truth = f"image,slice,label\n{tmp_path}/v,1.0,b\n{tmp_path}/old/v,1,a\n{tmp_path}/v,0,a"
    table = read("image,slice,p_a,p_b\nv,1,1,0\nx/../v,0,1,0\nw,1,1,0", truth)
    assert table.truth.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(RetinakitError, match="has a row for each slice"):
        read("image,p_a,p_b\nv,1,0", truth)


def test_a_picture_is_found_where_the_truth_has_it(read, tmp_path):
    (tmp_path / "photos").mkdir()
    (picture := tmp_path / "photos" / "x.jpg").touch()
    table = read("image,p_a,p_b\nx,1,0\ny,1,0", "image,label\nphotos/x,a\nphotos/y,a")
    assert table.files() == [picture, None]


def test_a_split_is_chosen_by_its_whole_name_in_any_spelling(read):
    rows = zip("uvwxy", ["Testing", "test", "test_abroad", "dev", "val"], strict=True)
    text = "image,split,label,p_a\n" + "".join(f"{image},{split},1,1\n" for image, split in rows)
    for split, images in {"test": "uv", "Test_abroad": "w", "validation": "xy"}.items():
        assert list(read(text, split=split).rows["image"]) == list(images)


def test_an_unknown_label_is_named_by_its_row_in_the_truth(read):
    with pytest.raises(RetinakitError, match=r"truth.csv, row 3: label 'z'"):
        read("image,p_a,p_b\nx,1,0", "image,label\nw,a\nx,z")


def test_runs_on_one_holdout_are_repeats_and_folds_apart_are_rows(read):
    head = "image,run,label,p_a,p_b\n"
    repeats = read(head + "x,1,a,1,0\ny,1,b,1,0\ny,2,b,0,1\nx,2,a,0.6,0.4")
    assert repeats.scores[:, :, 0].tolist() == [[1, 1], [0.6, 0]]
    assert read(head + "x,1,a,1,0\ny,2,b,1,0").scores.shape == (1, 2, 2)
    with pytest.raises(RetinakitError, match=r"1 only in run 1 \(y\)"):
        read(head + "x,1,a,1,0\ny,1,b,1,0\nx,2,a,1,0")


def test_slices_of_a_volume_are_one_unit(read):
    table = read("image,slice,p_a,p_b\nv,0,1,0\nv,1,1,0\nw,0,0,1", "image,label\nv,a\nw,b")
    assert table.clusters.tolist() == [0, 0, 1]


def test_eyes_that_their_names_pair_are_one_unit(read):
    table = read("image,label,p_a\n10_left.jpg,1,1\n10_right.jpg,0,0\n11_left.jpg,0,0")
    assert table.clusters.tolist() == [0, 0, 1]


def test_tables_are_aligned_or_their_difference_is_named(tmp_path):
    table = multiclass_table(9)

    def pair(other):
        paths = {"a": saved(table, tmp_path / "a.csv"), "b": saved(other, tmp_path / "b.csv")}
        return aligned({name: read_predictions(path) for name, path in paths.items()})

    a, b = map(main_question, pair(table.iloc[::-1, ::-1].assign(patient="1")).values())
    assert np.array_equal(a.scores, b.scores)
    assert not a.independent
    for other, message in [
        (table[1:], r"different images: 1 only in \S+a.csv \(0000.jpg\)"),
        (table.assign(p_d=0), r"different classes: 1 only in \S+b.csv \(d\)"),
        (table.assign(label="a"), "row 3: the label of '0001.jpg' differs"),
    ]:
        with pytest.raises(RetinakitError, match=message):
            pair(other)


class TestScreeningResults:
    CONDITIONS = ("0.0", "1.0", "0.2", "6")

    @pytest.fixture
    def questions(self, tmp_path):
        results = results_table(screening_logits(np.random.default_rng(1), self.CONDITIONS, 3))
        results.loc[0, ["status", "referable", "findings"]] = "retake", None, None
        results.loc[3, "reason":] = None
        results.loc[3, "status"] = "error"

        def questions(**labels):
            truth = pd.DataFrame({"image": [f"000{n}.jpg" for n in range(4)], **labels})
            paths = saved(results, tmp_path / "results.csv"), saved(truth, tmp_path / "t" / "t.csv")
            return read_predictions(*paths)

        return questions

    @pytest.mark.parametrize(
        "labels",
        [
            {"label": CONDITIONS},
            {"label": ["0.0.Normal", "1.0.DR2", "0.2.Large optic cup", "6.Maculopathy"]},
            {"label": ["0", "1", "0.2", "6;7"]},
            {"label": ["no", "Yes", "no", "yes"]},
            {"label": ["non-referable", "referable", "non-referable", "Referable"]},
            {"referable": [0, 1, 0, 1]},
        ],
    )
    def test_labels_may_be_conditions_or_answers_and_the_ungraded_are_referred(
        self, questions, labels
    ):
        referral = questions(**labels)["referral"]
        assert referral.truth.ravel().tolist() == [0, 1, 0, 1]
        assert referral.called.ravel().tolist() == [True, True, False, True]
        assert referral.scores[0, [0, 3], 0].tolist() == [1, 1]

    def test_an_ungraded_photograph_is_never_called_normal(self, questions):
        conditions = questions(label=self.CONDITIONS)["conditions"]
        called = [conditions.classes[place] for place in conditions.called[0].argmax(axis=1)]
        assert called[0] == called[3] == "29.0"

    def test_retinopathy_grades_are_not_taken_for_condition_ids(self, questions):
        with pytest.raises(RetinakitError, match="may be grades"):
            questions(label=[0, 1, 2, 4])
