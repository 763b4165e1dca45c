import io
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydicom.uid import WideFieldOphthalmicPhotography3DCoordinatesImageStorage
from sklearn.datasets import load_sample_image

from retinakit import RetinakitError, Screener
from retinakit.clinical.grading import Note
from retinakit.clinical.identity import Eye, Identity
from retinakit.datasets.masks import cropped_marks
from retinakit.datasets.sources import read_examples
from retinakit.imaging.decode import decode
from retinakit.models.card import BUNDLED
from retinakit.tables.reading import read_table
from retinakit.training.recipe import read_recipe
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
    reference, pixels = screener.screen(rgb), decode(rgb, min_side=512).rgb
    for form, save in FORMATS.items():
        path = save(rgb, tmp_path / form, program)
        if not np.array_equal(decode(path, min_side=512).rgb, pixels):
            assert gap(reference, screener.screen(path)) < 0.05, form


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


def test_two_eyes_in_one_picture_are_not_graded_as_one(screener, healthy):
    result = screener.screen(np.hstack([healthy[::2, ::2], healthy[::2, ::-2]]))
    assert result.status == "error" and "several pictures" in result.reason


@pytest.mark.parametrize(
    "tags",
    [
        {"SOPClassUID": WideFieldOphthalmicPhotography3DCoordinatesImageStorage},
        {"HorizontalFieldOfView": 133},
        {"SamplesPerPixelUsed": 2},
    ],
)
def test_wide_field_dicom_is_out_of_scope(tags, screener, healthy, tmp_path):
    assert screener.screen(write_dicom(tmp_path / "a.dcm", healthy, **tags)).status == "not_fundus"


def test_the_red_and_green_of_a_wide_field_scanner_are_out_of_scope(screener, healthy):
    assert screener.screen((healthy * [0.5, 1, 0]).astype(np.uint8)).status == "not_fundus"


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


def test_the_picture_tells_the_eye_only_when_nothing_else_does(screener, healthy):
    left, right = screener.screen(healthy), screener.screen(healthy[:, ::-1])
    assert (left.identity.eye, right.identity.eye, left.eye_inferred) == ("left", "right", True)
    agreed = screener.screen(healthy, identity=Identity(eye=Eye.LEFT))
    assert (agreed.eye_inferred, agreed.reason) == (False, "")
    disputed = screener.screen(healthy, identity=Identity(eye=Eye.RIGHT))
    assert (disputed.identity.eye, disputed.reason) == ("right", Note.OTHER_EYE)


def test_the_disc_is_outlined_in_the_photographs_own_pixels(screener, healthy):
    bordered = np.pad(healthy, ((100, 0), (300, 0), (0, 0)))
    left, top, right, bottom = map(int, screener.screen(bordered).row()["disc"].split())
    brightest = cv2.minMaxLoc(cv2.blur(bordered[..., 1], (61, 61)))[3]
    assert left < brightest[0] < right and top < brightest[1] < bottom
    assert 0.08 < (bottom - top) / len(healthy) < 0.2


def test_quality_does_not_depend_on_resolution(screener, healthy):
    dim = (healthy * 0.3).astype(np.uint8)
    copies = (cv2.resize(dim, (side, side), interpolation=cv2.INTER_AREA) for side in (1400, 300))
    large, small = (screener.screen(copy).quality for copy in copies)
    assert 50 < large < 95 and abs(large - small) <= 5


def test_an_abnormality_that_it_never_learnt_is_referred(screener, healthy):
    stain = cv2.circle(healthy.copy(), (880, 560), 140, (60, 90, 60), cv2.FILLED)
    assert screener.screen(cv2.GaussianBlur(stain, (0, 0), 2)).referable


def test_cataracts_are_referred_and_a_slip_of_focus_is_retaken(screener, healthy, shared_data):
    table = read_table(shared_data / "odir" / "labels.csv")
    cataracts = table.query("split == 'val' and keywords == 'cataract'")["image"][:6]
    assert all(screener.screen(shared_data / "odir" / name).referable for name in cataracts)
    assert screener.screen(cv2.GaussianBlur(healthy, (0, 0), 25)).status == "retake"


def test_diabetic_columns_and_heat_follow_the_lesions(screener, shared_data):
    recipe = read_recipe("bundled")
    columns = {"idrid_lesions": recipe.sources["idrid_lesions"].columns}
    (example, *_) = read_examples(shared_data, columns, recipe.mapping, "val")
    result, exudates = screener.screen(example.path), cropped_marks(example, 64).masks["bright"]
    assert result.row()["referable_dr"] and result.row()["dr_level"] in ("moderate", "severe")
    assert result.heat[exudates > 50].mean() > 2 * result.heat.mean()


def test_a_fundus_that_fills_its_frame_is_graded_and_an_orange_flower_is_not(screener, healthy):
    assert screener.screen(healthy[330:1080, 150:1200]).status == "graded"
    flower = load_sample_image("flower.jpg")[100:330, 200:450]
    assert screener.screen(flower).status == "not_fundus"


def covered(rgb, centre, colour):
    weight = cv2.circle(np.zeros(rgb.shape[:2], np.float32), centre, 190, 1, cv2.FILLED)
    weight = cv2.GaussianBlur(weight, (0, 0), 25)[..., None]
    return (rgb * (1 - weight) + colour * weight).astype(np.uint8)


@pytest.mark.parametrize("colour", [0, 250])
@pytest.mark.parametrize(
    ("centre", "note"), [((700, 700), Note.MACULA_HIDDEN), ((230, 640), Note.DISC_HIDDEN)]
)
def test_an_eye_whose_macula_or_disc_is_hidden_is_retaken(centre, note, colour, screener, healthy):
    result = screener.screen(covered(healthy, centre, colour))
    assert (result.status, result.quality < 50) == ("retake", True)
    assert note in result.reason


@pytest.mark.parametrize("turns", range(4))
def test_a_cut_over_the_macula_from_any_side_never_passes(turns, screener, healthy):
    cut = np.rot90(healthy, turns).copy()
    cut[:, 690:] = 0
    assert screener.screen(np.rot90(cut, -turns)).referable is not False


def test_disease_that_shows_beside_a_shadow_is_referred(screener, diseased):
    shadowed = diseased.copy()
    shadowed[:, : diseased.shape[1] // 2] //= 20
    assert screener.screen(shadowed).referable


def test_a_field_centred_on_the_disc_is_graded_but_says_so(screener, shared_data):
    table = read_table(shared_data / "drishti" / "labels.csv").query("split == 'train'")
    results = [screener.screen(shared_data / "drishti" / name) for name in table["image"][:8]]
    assert all(result.status == "graded" for result in results)
    assert sum(Note.DISC_CENTRED in result.reason for result in results) >= 6


def test_a_picture_of_the_disc_alone_gets_no_diagnosis(screener, healthy):
    result = screener.screen(cv2.resize(healthy[490:790, 80:380], (600, 600)))
    assert (result.status, result.findings) == ("not_fundus", ())


@pytest.mark.parametrize(
    "spoil",
    [lambda rgb: rgb[..., [0, 0, 0]] // 14, lambda rgb: cv2.blur(rgb[..., [1, 1, 0]], (90, 90))],
)
def test_a_poor_photograph_that_has_lost_its_colour_is_a_retake(spoil, screener, healthy):
    assert screener.screen(spoil(healthy)).status == "retake"
