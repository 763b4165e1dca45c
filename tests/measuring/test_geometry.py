from math import hypot

import numpy as np
import pytest

from retinakit.clinical.identity import Eye
from retinakit.measuring.calibre import knudtson
from retinakit.measuring.geometry import Retina, measure_retina
from retinakit.measuring.lesions import confirmed
from retinakit.measuring.maps import Missing
from tests.measuring.drawn import ARTERIES, BLANK, LIT, VEINS, ellipse, maps, spokes, straight

CENTRED, FOVEA, NO_FOVEA = maps(), np.array([60.0, 200]), Missing("no fovea")


def measured(fovea=FOVEA, eye=None, **changes):
    return measure_retina(Retina(CENTRED | changes, LIT, fovea, eye))


def test_knudtson_pairs_the_widest_with_the_narrowest_of_the_six_largest():
    # The first round gives 100.3, 106.6 and 109.0, whose middle one waits a round.
    first = [0.88 * hypot(*pair) for pair in ((110, 30), (105, 60), (90, 85))]
    expected = 0.88 * hypot(0.88 * hypot(first[0], first[2]), first[1])
    assert knudtson([60, 110, 10, 85, 30, 105, 90], 0.88) == pytest.approx(expected)


def test_the_equivalents_come_from_the_drawn_widths_in_both_zones():
    values, crae, crve = measured(), knudtson(ARTERIES, 0.88), knudtson(VEINS, 0.95)
    for zone in ("", "_zone_c"):
        found = [values[name + zone] for name in ("crae", "crve", "avr")]
        assert found == pytest.approx([crae, crve, crae / crve], rel=0.015)


def test_a_vessel_that_is_broken_or_forks_in_the_zone_counts_once():
    widths = (6, 6, 6, 6, 6, 6)
    whole = spokes(192 + 192j, widths)
    broken = np.minimum(whole, 1 - ellipse(192 + 75, 192, 6, 20))
    forked = np.maximum(whole, straight(192 + 75 + 192j, 340 + 260j, 3))
    for artery in (broken, forked):
        assert measured(artery=artery)["crae"] == pytest.approx(knudtson(widths, 0.88), rel=0.015)


def test_only_the_zone_counts():
    beyond = np.maximum(CENTRED["artery"], straight(192 + 290j, 192 + 380j, 12))
    assert measured(artery=beyond)["crae"] == pytest.approx(measured()["crae"])


def test_a_zone_outside_the_field_or_with_few_vessels_is_not_measured():
    values = measured(**maps(x=290))
    assert values["crae"] == pytest.approx(knudtson(ARTERIES, 0.88), rel=0.015)
    assert values["avr_zone_c"] == Missing("zone C runs out of the field")
    assert measured(**maps(x=335))["crve"] == Missing("zone B runs out of the field")
    values = measured(artery=spokes(192 + 192j, [5, 5, 5]))
    assert values["avr"] == values["crae"] == Missing("fewer than 4 arteries were found in zone B")
    assert values["crve"] == measured()["crve"]


@pytest.mark.parametrize(
    "mistake",
    [
        {"artery": CENTRED["vein"], "vein": CENTRED["artery"]},
        {"artery": CENTRED["vessel"], "vein": BLANK},
        {"artery": spokes(192 + 192j, [3] * 24)},
    ],
)
def test_confused_arteries_and_veins_are_not_measured(mistake):
    values, confusion = measured(**mistake), Missing("arteries and veins could not be told apart")
    assert values["avr"] == values["artery_width"] == values["vein_density"] == confusion
    assert values["vessel_density"] == measured()["vessel_density"]


def test_the_disc_and_cup_have_their_drawn_sizes():
    values = measured(cup=ellipse(196, 192, 24, 36), disc=ellipse(192, 190, 60, 70))
    sizes = {"disc_x": 192, "disc_y": 190, "disc_diameter": (60 * 70) ** 0.5}
    rims = {"rim_superior": 18.7, "rim_inferior": 14.7, "rim_nasal": 14, "rim_temporal": 22}
    ratios = {"cdr_vertical": 36 / 70, "cdr_horizontal": 0.4, "cdr_area": 0.4 * 36 / 70}
    assert {name: values[name] for name in sizes | rims} == pytest.approx(sizes | rims, abs=0.1)
    assert {name: values[name] for name in ratios} == pytest.approx(ratios, abs=0.002)


def test_the_temporal_rim_faces_the_fovea_or_else_follows_the_eye():
    def temporal(fovea, eye):
        return measured(fovea, eye)["rim_temporal"]

    assert temporal(FOVEA, Eye.LEFT) == temporal(NO_FOVEA, Eye.RIGHT) == pytest.approx(22, abs=0.1)
    assert temporal(np.array([330.0, 200]), None) == temporal(NO_FOVEA, Eye.LEFT) < 15
    assert isinstance(temporal(NO_FOVEA, None), Missing)


def test_specks_beside_the_disc_and_a_cup_beyond_it_do_not_count():
    speck = ellipse(100, 100, 9, 9)
    values = measured(disc=np.maximum(CENTRED["disc"], speck), cup=ellipse(192, 192, 30, 90))
    assert values["disc_diameter"] == pytest.approx(60, abs=0.1)
    assert values["cdr_vertical"] == pytest.approx(1, abs=0.01)
    assert measured(cup=speck)["cdr_vertical"] == Missing("no cup was found")


@pytest.mark.parametrize(
    ("disc", "reason"),
    [
        (BLANK, "not found"),
        (ellipse(192, 192, 300, 300), "not found"),
        (ellipse(370, 192, 60, 60) * LIT, "partly out of the field"),
        (ellipse(192, 192, 30, 90), "unclear"),
    ],
)
def test_without_a_whole_disc_only_the_other_measures_remain(disc, reason):
    values = measured(disc=disc)
    assert all(reason in values[name].reason for name in ("disc_x", "cdr_area", "crae"))
    assert values["vessel_width"] == measured()["vessel_width"]


def test_lesions_are_counted_and_the_nearest_exudate_is_measured_to_its_edge():
    bright = np.maximum(ellipse(100.2, 200, 20, 20), ellipse(200.3, 300.4, 10, 10))
    values = measured(
        bright_lesion=np.maximum(bright, ellipse(60.3, 200.4, 10, 10)), exudate=bright
    )
    assert (values["bright_lesion_count"], values["red_lesion_count"]) == (3, 0)
    assert values["bright_lesion_area"] == pytest.approx(np.pi * 150, rel=0.05)
    assert values["fovea_to_exudate"] == pytest.approx(30, abs=0.6)
    assert measured()["fovea_to_exudate"] == Missing("no exudate was found")
    assert measured(NO_FOVEA, exudate=bright)["fovea_to_exudate"] == NO_FOVEA


def test_a_lesion_is_kept_whole_if_the_screener_sees_part_of_it_off_the_disc():
    seen, unseen, on_disc = (ellipse(x, 192, 40, 20) for x in (60, 320, 192))
    support = np.zeros((48, 48), np.float32)
    support[:, :7] = support[:, 20:28] = 0.3
    kept = confirmed(seen + unseen + on_disc, support, CENTRED["disc"])
    assert np.array_equal(kept > 0.5, seen > 0.5)
