import numpy as np
import pytest

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.mapping import LabelMapping
from retinakit.datasets.sources import read_examples
from retinakit.errors import RetinakitError
from retinakit.training.recipe import read_recipe

RECIPE = read_recipe("bundled")


def evidence(source, **labels):
    mapping = LabelMapping(RECIPE.mapping, source)
    return mapping.evidence(dict.fromkeys(mapping.columns, "0") | labels)


@pytest.mark.parametrize(
    ("source", "labels", "named", "referable"),
    [
        ("jsiec", {"class_id": "10.1"}, "10.1", True),
        ("odir", {"keywords": "normal fundus\uff0clens dust"}, "0.0 0.1", False),
        ("odir", {"keywords": "mild nonproliferative retinopathy,glaucoma"}, "10.0", True),
        ("odir", {"keywords": "lens dust"}, "", None),
        ("rfmid", {"Disease_Risk": "1", "DR": "1", "TSLN": "1"}, "0.3 1.0 1.1", None),
        ("rfmid", {"Disease_Risk": "1", "MH": "1"}, "", None),
        ("idrid", {"retinopathy_grade": "2", "macular_edema_risk": "2"}, "1.0", True),
    ],
)
def test_labels_point_to_conditions(source, labels, named, referable):
    found = evidence(source, **labels)
    assert np.array(CONDITION_IDS)[found.named].tolist() == named.split()
    assert found.referable is referable


def test_what_a_source_does_not_record_is_unknown():
    classes = evidence("idrid", retinopathy_grade="4").classes
    assert classes[:2].tolist() == [0, 1]
    assert np.isnan(classes[2:]).all()


def test_a_label_outside_the_mapping_is_refused():
    with pytest.raises(RetinakitError, match="'uveitis' is not in the label mapping"):
        evidence("odir", keywords="uveitis")


def clinic(tmp_path, *rows):
    header = "source,column,value,present,absent,unknown,referable\nClinic,*,,,All,,\n"
    (tmp_path / "m.csv").write_text(header + "".join(f"clinic,grade,{row}\n" for row in rows))
    return LabelMapping(tmp_path / "m.csv", "clinic")


def test_a_clinics_labels_match_in_any_letter_case_and_may_hold_a_comma(tmp_path):
    mapping = clinic(tmp_path, "Normal,0.0,,,No", '"Glaucoma, suspect",10.0,,,YES')
    found = [mapping.evidence({"grade": text}) for text in ("normal.", "glaucoma, suspect")]
    assert [each.referable for each in found] == [False, True]


def test_a_forgotten_grade_or_one_mapped_twice_is_a_fault(tmp_path):
    with pytest.raises(RetinakitError, match="grade '1' is not in the label mapping"):
        clinic(tmp_path, "0,0.0,,,no", "2,1.0,,,yes").evidence({"grade": "1"})
    with pytest.raises(RetinakitError, match="row 4: grade '2' is mapped twice"):
        clinic(tmp_path, "2,1.0,,,yes", "2,0.0,,,no")


def test_every_public_training_row_is_mapped(shared_data):
    with_pictures = [name for name in RECIPE.sources if (shared_data / name / "images").is_dir()]
    sources = {name: RECIPE.sources[name].columns for name in with_pictures}
    assert len(read_examples(shared_data, sources, RECIPE.mapping, "train")) == 6473
