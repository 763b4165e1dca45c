import io
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from retinakit import RetinakitError, Screener
from retinakit.clinical.grading import Note
from retinakit.clinical.identity import Eye, Identity
from retinakit.datasets.tables import read_table
from retinakit.models.card import BUNDLED
from tests.dicom_files import write_dicom
from tests.photo_formats import FORMATS


@pytest.fixture(scope="module")
def healthy(example_photo):
    return np.asarray(Image.open(example_photo))


@pytest.fixture(scope="module")
def diseased(shared_data):
    table = read_table(shared_data / "idrid" / "labels.csv")
    severe = table[(table["split"] == "val") & (table["retinopathy_grade"] == "3")]
    return np.asarray(Image.open(shared_data / "idrid" / severe["image"].iloc[0]))


def gap(one, other):
    gaps = [abs(p - other.probabilities[name]) for name, p in one.probabilities.items()]
    return max(*gaps, abs(one.p_referable - other.p_referable))


def test_a_healthy_eye_is_graded_and_its_heatmap_is_faint(screener, example_photo):
    result = screener.screen(example_photo)
    assert (result.status, result.referable, result.reason) == ("graded", False, "")
    assert result.heat.max() <= result.p_referable


def test_severe_retinopathy_is_referred_with_a_heatmap(screener, diseased):
    result = screener.screen(diseased)
    assert result.referable
    assert 1 in [finding.class_index for finding in result.findings]
    assert result.heat.max() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("eye", ["healthy", "diseased"])
def test_every_format_gets_the_same_answer(eye, screener, tmp_path, program, request):
    rgb = request.getfixturevalue(eye)
    reference = screener.screen(rgb)
    for form, save in FORMATS.items():
        assert gap(reference, screener.screen(save(rgb, tmp_path / form, program))) < 0.05, form


@pytest.mark.parametrize("size", [(224, 224), (400, 400), (336, 224)])
def test_reduced_and_squashed_copies_are_graded_with_a_note(size, screener, healthy):
    result = screener.screen(cv2.resize(healthy, size, interpolation=cv2.INTER_AREA))
    assert result.status == "graded"
    assert Note.REDUCED in result.reason
    assert (Note.SQUASHED in result.reason) == (size[0] != size[1])


def with_glare(rgb):
    return cv2.circle(rgb.copy(), (700, 700), 420, (255, 255, 250), cv2.FILLED)


@pytest.mark.parametrize(
    ("spoil", "note"),
    [
        (lambda rgb: rgb // 14, Note.TOO_DARK),
        (lambda rgb: cv2.blur(rgb, (70, 70)), Note.BLURRED),
        (with_glare, Note.GLARE),
        (lambda rgb: rgb[:600], Note.FIELD_CUT_OFF),
        (lambda rgb: rgb[::20, ::20], Note.TOO_SMALL),
    ],
)
def test_a_spoilt_photograph_is_never_healthy(spoil, note, screener, healthy):
    result = screener.screen(spoil(healthy))
    assert result.referable is not False
    assert note in result.reason
    assert result.quality < 50
    assert len(result.probabilities) == 39


def document(_):
    page = Image.new("RGB", (600, 800), (228, 220, 200))
    ImageDraw.Draw(page).text((20, 20), ("Referral letter " * 6 + "\n") * 40, "black", font_size=14)
    return np.asarray(page)


@pytest.mark.parametrize(
    "make", [np.zeros_like, lambda rgb: rgb[..., 1], lambda rgb: rgb[..., ::-1], document]
)
def test_what_is_no_colour_fundus_is_not_graded(make, screener, healthy):
    row = screener.screen(make(healthy)).row()
    assert row["status"] == "not_fundus"
    assert (row["referable"], row["urgency"], row["findings"]) == (None, None, "")


def test_a_photometric_tag_that_contradicts_the_pixels_is_refused(screener, healthy, tmp_path):
    ybr = np.asarray(Image.fromarray(healthy).convert("YCbCr"))
    for pixels, tag in ((healthy, "YBR_FULL"), (ybr, "RGB")):
        assert screener.screen(write_dicom(tmp_path / "a.dcm", pixels, tag)).status == "not_fundus"


def test_an_eye_that_tag_and_name_dispute_is_unknown(screener, healthy, tmp_path):
    path = write_dicom(tmp_path / "a.dcm", healthy, PatientID="9", ImageLaterality="L")
    result = screener.screen(path, identity=Identity(eye=Eye.RIGHT))
    assert result.identity == Identity("9", visit=result.identity.visit)
    assert Note.EYE_CONFLICT in result.reason


def test_bytes_paths_and_arrays_agree(screener, healthy):
    Image.fromarray(healthy).save(stream := io.BytesIO(), "BMP")
    assert screener.screen(stream.getvalue()) == screener.screen(healthy)


def test_a_damaged_or_future_model_folder_is_refused(tmp_path):
    with pytest.raises(RetinakitError, match="not a model folder"):
        Screener(tmp_path)
    shutil.copy(BUNDLED / "card.json", tmp_path)
    (tmp_path / "encoder.onnx").write_bytes(b"cut short")
    with pytest.raises(RetinakitError, match="checksum"):
        Screener(tmp_path)
    (tmp_path / "card.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(RetinakitError, match="newer retinakit"):
        Screener(tmp_path)
