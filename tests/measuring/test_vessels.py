import numpy as np
import pytest

from retinakit.measuring.centrelines import trace
from retinakit.measuring.maps import Missing
from retinakit.measuring.vessels import fractal_dimension, mean_width, tortuosity, tree_measures
from tests.measuring.drawn import BLANK, LIT, SIDE, ellipse, spokes, straight, vessel

CENTRE = 192.3 + 191.6j


@pytest.mark.parametrize("degrees", [0, 17, 45, 80])
@pytest.mark.parametrize("width", [2, 3.5, 9])
def test_a_straight_vessel_has_its_width_and_no_tortuosity_in_any_direction(width, degrees):
    half = 150 * np.exp(1j * np.radians(degrees))
    lines = trace(straight(CENTRE - half, CENTRE + half, width), LIT)
    assert mean_width(lines) == pytest.approx(width, abs=0.12)
    assert tortuosity(lines, 30) == pytest.approx(1, abs=0.002)
    assert lines.steps.sum() == pytest.approx(300, rel=0.02)


def test_a_mask_of_zeros_and_ones_is_measured_too():
    mask = straight(60 + 100j, 320 + 260j, 5).round()
    lines = trace(mask, LIT)
    assert mean_width(lines) == pytest.approx(5, abs=0.15)
    assert tortuosity(lines, 30) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("radius", [15, 30, 60])
def test_an_arc_has_the_tortuosity_of_its_curvature(radius):
    lines = trace(vessel(CENTRE + radius * np.exp(1j * np.linspace(0, 5, 999)), 4), LIT)
    half_angle = 30 / radius / 2
    assert tortuosity(lines, 30) - 1 == pytest.approx(half_angle / np.sin(half_angle) - 1, rel=0.07)
    assert mean_width(lines) == pytest.approx(4, abs=0.12)


@pytest.mark.parametrize(("amplitude", "period"), [(4, 60), (10, 60), (4, 30)])
def test_a_wave_has_the_tortuosity_of_its_length(amplitude, period):
    x = np.linspace(-150, 150, 2000)
    curve = CENTRE + (x + 1j * amplitude * np.cos(2 * np.pi * x / period)) * np.exp(0.4j)
    expected = abs(np.diff(curve)).sum() / 300
    found = tortuosity(trace(vessel(curve, 4), LIT), expected * period)
    assert found - 1 == pytest.approx(expected - 1, rel=0.06)


def test_branches_are_segments_of_their_own_but_a_bump_is_not():
    trunk = straight(50 + 192j, 192 + 192j, 5)
    fork = [trunk, straight(192 + 192j, 300 + 100j, 5), straight(192 + 192j, 300 + 280j, 5)]
    lines = trace(np.max([*fork, ellipse(120, 189, 3, 7)], axis=0), LIT)
    assert lines.segments.max() == 2
    assert mean_width(lines) == pytest.approx(5, abs=0.15)
    assert tortuosity(lines, 30) == pytest.approx(1, abs=0.004)


def test_fractal_dimensions_of_a_line_a_plane_and_sierpinskis_triangle():
    rng = np.random.default_rng(0)
    corners = np.array([(0, 0), (1, 0), (0.5, 0.87)])[rng.integers(3, size=(40_000, 10))]
    assert fractal_dimension(0.5 ** np.arange(1, 11) @ corners) == pytest.approx(1.585, abs=0.05)
    assert fractal_dimension(np.linspace((0, 0), (1, 1), 999)) == pytest.approx(1, abs=0.04)
    # Boxes along the edge are only partly filled, which lowers it.
    assert 1.85 < fractal_dimension(rng.random((100_000, 2))) < 2


def test_density_is_the_share_of_the_lit_field():
    drawn = spokes(CENTRE, [4] * 4, 0.3)
    values = tree_measures("vein", drawn, trace(drawn, LIT), LIT)
    assert values["vein_density"] == pytest.approx(16 * (0.49 * SIDE - 8) / LIT.sum(), rel=0.02)


@pytest.mark.parametrize("drawn", [BLANK, BLANK + 1, straight(150 + 192j, 200 + 192j, 4)])
def test_too_little_vessel_gives_a_reason_and_no_number(drawn):
    values = tree_measures("vein", drawn, trace(drawn, LIT), LIT)
    assert set(values.values()) == {Missing("too little vein was found to measure")}
