import numpy as np

from retinakit.models.outliers import OutlierTest


def test_far_pictures_are_rejected_and_a_rare_class_is_not():
    rng = np.random.default_rng(0)
    train, val, new = (rng.normal(3, 1, (count, 64)) for count in (400, 50, 200))
    train[:8, :32] += 6
    test = OutlierTest.fit(train, val)
    assert not any(map(test.rejects, [*new, train[:8].mean(axis=0)]))
    assert all(map(test.rejects, [*(new + 8), np.full(64, np.nan)]))
