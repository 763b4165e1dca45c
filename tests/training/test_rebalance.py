import numpy as np
import pytest

from retinakit.clinical.conditions import CLASS_OF_CONDITION, CONDITION_IDS
from retinakit.errors import RetinakitError
from retinakit.training.recipe import Rebalancing
from retinakit.training.screener.rebalance import rebalanced_head, rebalancing_rows

SETTINGS = Rebalancing(source="jsiec", blend=0.5, common=8, rarity_power=0.5)


def test_a_neglected_class_is_found_and_referral_is_untouched():
    rng = np.random.default_rng(0)
    conditions = np.repeat(np.arange(39), 4)
    features = np.eye(39)[conditions] + rng.normal(0, 0.05, (len(conditions), 39))
    head = np.zeros((69, 40))
    head[CLASS_OF_CONDITION, np.arange(39)] = 8
    head[19] = 0
    tumour = np.append(np.eye(39)[CONDITION_IDS.index("19")], 1)
    changed = rebalanced_head(head, features, conditions, SETTINGS)
    assert (changed[:30] @ tumour).argmax() == 19
    assert np.array_equal(changed[0], head[0])


def test_a_source_without_every_condition_is_refused():
    with pytest.raises(RetinakitError, match="all 39"):
        rebalancing_rows([], SETTINGS)
