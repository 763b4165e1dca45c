import pandas as pd
import pytest

from retinakit.datasets.dataset import read_dataset
from retinakit.errors import RetinakitError
from retinakit.tables.source import as_source

# The table, its label column, and its files as the published archives lay them out.
PUBLISHED = {
    "APTOS": ("id_code,diagnosis\na1,1\nb2,0\n", "diagnosis", "train_images/{}.png", "a1 b2"),
    "IDRiD": ("Image name,Grade ,,,\nI_1,1,,,\nI_2,0,,,\n", "Grade", "{}.jpg", "I_1 I_2"),
    "RFMiD": ("\ufeffID,Disease_Risk,DR\n1,1,1\n2,0,0\n", "DR", "Training/{}.png", "1 2"),
    "EyePACS": ("image,level\n1_left,1\n1_right,0\n", "level", "train/{}.jpeg", "1_left 1_right"),
    "semicolons": ("Clinic\nphoto;va;dr\na;0,5;1\nb;0,25;0\n", "dr", "images/{}.tif", "a b"),
}
ODIR = (
    "ID,Patient Age,Left-Fundus,Right-Fundus,Left-Keywords,Right-Keywords,D\n"
    "0,60,0_left.jpg,0_right.jpg,cataract,normal,0\n1,57,,1_right.jpg,,drusen,1\n"
)


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return tuple(folder / name for name in names)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_table_is_read_as_it_is(tmp_path, name):
    text, label, place, ids = PUBLISHED[name]
    (tmp_path / "t.csv").write_text(text)
    files = put(tmp_path, list(map(place.format, ids.split())))
    dataset = read_dataset(tmp_path / "t.csv", labels=[label])
    assert (dataset.paths, dataset.truth.tolist()) == (files, [1, 0])


def test_two_eyes_a_row_become_rows_of_one_patient(tmp_path):
    (table := tmp_path / "t.csv").write_text(ODIR)
    files = put(tmp_path / "Training Images", ["0_left.jpg", "0_right.jpg", "1_right.jpg"])
    with pytest.raises(RetinakitError, match='--image "Left-Fundus" --image "Right-Fundus"'):
        read_dataset(table, labels=["D"])
    source = as_source(table, image=["left-fundus", "Right-Fundus"])
    dataset = read_dataset(source, labels=["keywords"])
    assert (dataset.paths, dataset.groups.tolist()) == (files, [0, 0, 1])
    assert dataset.table[["patient", "eye", "keywords"]].to_numpy().tolist() == [
        ["0", "left", "cataract"],
        ["0", "right", "normal"],
        ["1", "right", "drusen"],
    ]
    files[1].unlink()
    with pytest.raises(RetinakitError, match=r"row 2: the image '0_right\.jpg' does not exist"):
        read_dataset(source, labels=["D"])


def test_a_folder_is_never_guessed_among_several(tmp_path):
    (tmp_path / "t.csv").write_text("Image name,label\na,1\nb,0\n")
    files = put(tmp_path, ["train/a.jpg", "train/b.jpg", "test/a.jpg", "test/b.jpg"])
    with pytest.raises(RetinakitError, match="--images"):
        read_dataset(tmp_path / "t.csv")
    for table in (tmp_path / "t.csv", pd.read_csv(tmp_path / "t.csv")):
        dataset = read_dataset(as_source(table, images=tmp_path / "test"))
        assert (dataset.paths, dataset.folder) == (files[2:], tmp_path / "test")


def test_with_no_column_of_files_the_error_lists_the_columns(tmp_path):
    (tmp_path / "t.csv").write_text("ID,DR\n1,1\n2,0\n")
    with pytest.raises(RetinakitError, match=r"columns are ID, DR\. .* --image"):
        read_dataset(tmp_path / "t.csv", labels=["DR"])


def test_ids_that_a_spreadsheet_rounded_are_refused(tmp_path):
    frame = pd.DataFrame({"image": put(tmp_path, "ab"), "label": [0, 1], "patient": "1.23457E+11"})
    with pytest.raises(RetinakitError, match="was rounded"):
        read_dataset(frame)
