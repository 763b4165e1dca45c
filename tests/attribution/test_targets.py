import numpy as np
import pytest

from retinakit.attribution.targets import readouts
from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.clinical.probabilities import Probabilities
from retinakit.models.card import BUNDLED, Card


def test_a_screeners_scores_follow_its_probabilities():
    logits = np.random.default_rng(0).normal(size=69)
    score = {name: x.numpy() @ logits for name, x in readouts(Card.read(BUNDLED)).items()}
    chance = dict(zip(CONDITION_IDS, Probabilities.from_logits(logits).conditions, strict=True))
    assert score["1"] == pytest.approx(logits[1]) and score["27"] == pytest.approx(logits[27])
    assert score["1.0"] + score["1.1"] == pytest.approx(2 * score["1"])
    assert score["0.2"] - score["0.0"] == pytest.approx(np.log(chance["0.2"] / chance["0.0"]))
