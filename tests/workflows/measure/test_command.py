"""Most tests draw the masks and take the photograph for a good one, so the values are known."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance, ImageFilter

import retinakit
from retinakit import Note, RetinakitError
from retinakit.measuring.calibre import knudtson
from retinakit.measuring.columns import COLUMNS
from retinakit.measuring.measurer import MASK_COLUMNS
from retinakit.runs.job import Work
from tests.dicom_files import write_dicom
from tests.measuring import drawn

FIELD, LEFT, TOP = 768, 216, 66  # twice the drawn maps, off centre in a frame of 1100 by 900


@pytest.fixture
def notes(monkeypatch, screener):
    """Stands in for the measuring model. Notes added to this list become the screener's."""
    maps, notes = drawn.maps(), []
    maps["red_lesion"] = drawn.ellipse(100.3, 100.4, 12, 12)
    maps["bright_lesion"] = maps["exudate"] = drawn.ellipse(100.2, 240.3, 20, 20)
    card = SimpleNamespace(classes=list(maps), fingerprint="drawn")
    segmenter = SimpleNamespace(size=drawn.SIDE, card=card, maps=lambda *_: maps)

    def examine(*arguments, **options):
        seen = screener.examine(*arguments, **options)
        if seen.outputs is None:
            return seen
        result = replace(seen.result, grade=retinakit.Grade(retinakit.Status.GRADED))
        fovea, lesions = np.array([100.5, 200.5]) / drawn.SIDE, np.ones((2, 8, 8), np.float32)
        outputs = replace(seen.outputs, fovea=fovea, lesions=lesions)
        return replace(seen, result=result.noting(*notes), outputs=outputs)

    stand_in = SimpleNamespace(examine=examine, card=screener.card)
    monkeypatch.setattr("retinakit.measuring.measurer.Segmenter", lambda **_: segmenter)
    monkeypatch.setattr("retinakit.measuring.measurer.Screener", lambda **_: stand_in)
    return notes


@pytest.fixture(scope="module")
def picture(example_photo):
    from retinakit.imaging.crop import load_field

    field = Image.fromarray(load_field(example_photo, 784).square)  # of which 98% is lit
    frame = Image.new("RGB", (1100, 900))
    frame.paste(field, (LEFT - 8, TOP - 8))
    return frame


@pytest.fixture
def photo(picture, tmp_path):
    picture.save(tmp_path / "eye.jpg", quality=95)
    return tmp_path / "eye.jpg"


def test_lengths_and_places_are_in_the_upright_photographs_pixels(notes, picture, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    row = retinakit.measure(tmp_path / "turned.jpg", out=tmp_path, masks=True).table.iloc[0]
    assert (row.status, row.reason) == ("graded", "")
    places = [row.disc_x - LEFT, row.disc_y - TOP, row.fovea_x - LEFT, row.fovea_y - TOP]
    assert places == pytest.approx([385, 385, 201, 401], abs=3)
    crae = knudtson(drawn.ARTERIES, 0.88)
    lengths = [row.disc_diameter_px, row.crae_px, row.crae_dd, row.fovea_to_exudate_dd]
    assert lengths == pytest.approx([120, 2 * crae, crae / 60, 0.5], rel=0.02)
    areas = [row.bright_lesion_area_px2, row.bright_lesion_area_dd2]
    assert areas == pytest.approx([400 * np.pi, np.pi / 36], rel=0.04)
    assert np.isnan([row.crae_um, row.um_per_px]).all()
    masks = {column: np.asarray(Image.open(tmp_path / row[column])) for column in MASK_COLUMNS}
    assert {mask.shape for mask in masks.values()} == {(900, 1100)}
    centre = np.argwhere(masks["disc_mask"]).mean(axis=0) + 0.5
    assert centre == pytest.approx([row.disc_y, row.disc_x], abs=0.2)
    assert masks["lesion_mask"][[TOP + 201, TOP + 481, 0], LEFT + 201].tolist() == [255, 128, 0]


def test_the_scale_comes_from_a_column_or_else_from_dicom(notes, picture, tmp_path):
    scales = {"tagged": "", "listed": "20,5", "in_mm": "0.016", "printed": "NA"}
    files = [tmp_path / f"{name}.dcm" for name in scales]
    for file in files:
        spacing = [0.264 if file.stem == "printed" else 0.016] * 2
        write_dicom(file, np.asarray(picture), PixelSpacing=spacing, PatientID="007")
    given = pd.DataFrame({"image": files, "Microns per pixel": scales.values(), "avr": "mine"})
    table = retinakit.measure(given).table
    assert (table.crae_um / table.crae_px)[:2].tolist() == pytest.approx([16, 20.5], rel=1e-4)
    assert table.red_lesion_area_um2[0] == pytest.approx(256 * table.red_lesion_area_px2[0], 1e-4)
    assert table.um_per_px.isna().tolist() == table.crae_um.isna().tolist() == [0, 0, 1, 1]
    assert table.reason[2:].str.contains("is not used: the field would be").all()
    assert (table.patient[0], table.input_avr[0]) == ("007", "mine")
    with pytest.raises(RetinakitError, match="um_per_px is '-3'"):
        retinakit.measure(pd.DataFrame({"image": files[:1], "um_per_px": [-3]}))


@pytest.mark.parametrize(
    ("note", "kept", "reason"),
    [
        (Note.DISC_CENTRED, ["cdr_vertical", "avr", "vein_density", "red_lesion_count"], "^$"),
        (Note.MACULA_HIDDEN, ["cdr_vertical", "avr"], "macula .*only the disc"),
        (Note.CLOUDED, [], "cloud .*too poor"),
    ],
)
def test_a_fault_empties_the_measures_that_it_spoils(notes, photo, note, kept, reason):
    notes.append(note)
    table = retinakit.measure(photo).table
    some = table[["cdr_vertical", "avr", "vein_density", "red_lesion_count"]]
    assert list(some.dropna(axis=1)) == kept
    assert table.reason.str.contains(reason).all()


def test_small_and_squashed_copies_give_only_what_they_can(notes, picture, tmp_path):
    picture.reduce(3).save(tmp_path / "small.png")
    picture.resize((800, 900)).save(tmp_path / "squashed.png")
    small, squashed = retinakit.measure(tmp_path).table.itertuples()
    assert np.isnan([small.crae_px, small.vein_width_dd, squashed.crae_px]).all()
    assert small.cdr_vertical == squashed.cdr_vertical == pytest.approx(0.6, abs=0.01)
    assert squashed.crae_dd > 0 and "squashed" in squashed.reason and "384 pixels" in small.reason


def test_an_interrupted_run_resumes_with_the_same_files(notes, picture, tmp_path, monkeypatch):
    for folder in "ab":
        (tmp_path / "in" / folder).mkdir(parents=True)
        picture.save(tmp_path / "in" / folder / "eye.jpg")

    def run(out):
        retinakit.measure(tmp_path / "in", out=out, masks=True)
        return {x.relative_to(out): x.read_bytes() for x in out.rglob("*") if x.is_file()}

    unbroken, attempt, seen = run(tmp_path / "unbroken"), Work.attempt, []

    def watched(work, task):
        seen.append(task.path.parent.name)
        if seen[-1] == "b" and seen.count("b") == 1:
            raise KeyboardInterrupt
        return attempt(work, task)

    monkeypatch.setattr(Work, "attempt", watched)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out")
    assert run(tmp_path / "out") == unbroken and sorted(seen) == ["a", "b", "b"]
    assert sum(path.suffix == ".png" for path in unbroken) == 12


def test_masks_need_a_folder(photo):
    with pytest.raises(RetinakitError, match="give out="):
        retinakit.measure(photo, masks=True)


def test_the_real_models_measure_a_good_photograph_and_no_other(example_photo, tmp_path):
    (photos := tmp_path / "in").mkdir()
    original = Image.open(example_photo)
    original.save(photos / "a_good.png", compress_level=1)
    ImageEnhance.Brightness(original.filter(ImageFilter.BoxBlur(20))).enhance(0.1).save(
        photos / "b_poor.jpg"
    )
    Image.new("RGB", (600, 600)).save(photos / "c_blank.png")
    (photos / "d_broken.jpg").write_text("no")
    program = "import sys; sys.modules['torch'] = None; from retinakit.cli import main; main()"
    command = [sys.executable, "-c", program, "measure", photos, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "3 of 4 images written" in done.stdout, done.stderr
    table, screened = pd.read_csv(tmp_path / "measurements.csv"), retinakit.screen(photos).table
    assert table.status.tolist() == screened.status.tolist()
    assert table.loc[1:, list(COLUMNS)].isna().all(axis=None) and table.reason[1:].notna().all()
    good = table.iloc[0]
    assert 0.05 < good.vessel_density < 0.25 and 0.02 < good.vein_width_dd < 0.1
    assert 2 < abs(good.fovea_x - good.disc_x) / good.disc_diameter_px < 3.5
