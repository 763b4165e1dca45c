import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from retinakit.stats.overlap import dice, level_counts, mean_of, pixel_aupr
from retinakit.stats.resampling import Bootstrap


def test_dice_and_aupr_are_those_of_the_pixels():
    rng = np.random.default_rng(0)
    levels = rng.integers(256, size=(6, 20, 20), dtype=np.uint8)
    truth = rng.random(levels.shape) < levels / 400
    assert dice(levels > 127, truth) == pytest.approx(f1_score(truth.ravel(), levels.ravel() > 127))
    area = pixel_aupr(list(map(level_counts, levels, truth)), np.arange(6), Bootstrap())
    assert area.value == pytest.approx(average_precision_score(truth.ravel(), levels.ravel()))
    assert area.low < area.value < area.high


def test_two_empty_masks_are_left_out_of_the_mean():
    empty = np.zeros(4, bool)
    values = [dice(empty, empty), dice(~empty, empty), dice(~empty, ~empty)]
    assert mean_of(values, np.arange(3), Bootstrap()).value == 0.5
