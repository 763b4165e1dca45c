import numpy as np
import pytest

from retinakit.clinical.conditions import CLASS_COUNT, CONDITION_IDS
from retinakit.clinical.probabilities import Probabilities
from retinakit.models.judgement import Fusion, Judgement
from tests.clinical.test_grading import chances

HEALTHY = np.array([4.0] + [-6.0] * (CLASS_COUNT - 1) + [0.0] * 39)


def weighed(judgement, **clues):
    return Probabilities.from_logits(judgement.logits(HEALTHY, {"unusual": 1.0} | clues))


def test_clues_move_only_the_outputs_that_name_them():
    fusion = Fusion(scale=0.5, terms={1: {"own": 0.25, "bias": 1, "red": 2}})
    fused = fusion.apply(HEALTHY, {"red": 3})
    assert fused[1] == pytest.approx(0.75 * -6 + 1 + 6)
    assert np.delete(fused, 1) == pytest.approx(np.delete(HEALTHY, 1) / 2)


def test_an_eye_unlike_any_healthy_one_is_referred_and_others_are_left_alone():
    judgement = Judgement(second_look=96, unusual=2.0)
    assert weighed(judgement).referable == Probabilities.from_logits(HEALTHY).referable
    assert weighed(judgement, unusual=2.01).referable > 0.5


def test_the_disc_crop_decides_between_glaucoma_and_atrophy():
    atrophy, judgement = CONDITION_IDS.index("10.1"), Judgement(second_look=96)
    assert weighed(judgement, atrophy=2).within[atrophy] > 0.8
    assert weighed(judgement, atrophy=-4).within[atrophy] < 0.2


@pytest.mark.parametrize(
    ("given", "doubt"),
    [
        ({"0.0": 0.97}, False),
        ({"0.0": 0.6}, True),
        ({"4": 0.95}, False),
        ({"4": 0.6, "5.0": 0.5}, True),
    ],
)
def test_only_a_doubtful_referral_or_name_earns_a_second_look(given, doubt):
    judgement = Judgement(second_look=96, doubtful=(0.1, 0.7), decisive=0.7)
    assert judgement.in_doubt(chances(given)) == doubt
