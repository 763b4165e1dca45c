import numpy as np
import pandas as pd

from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.outliers import OutlierTest, appearance


def test_far_pictures_are_rejected_and_a_rare_class_is_not():
    rng = np.random.default_rng(0)
    train, val, new = (rng.normal(3, 1, (count, 8)) for count in (400, 50, 200))
    train[:6, :4] += 20
    test = OutlierTest.fit(train, val)
    assert not any(map(test.rejects, [*new, train[:6].mean(axis=0)]))
    assert all(map(test.rejects, [*(new + 8), np.full(8, np.nan)]))


def test_one_cameras_model_takes_anothers_photographs_but_no_oct(shared_data):
    def appearances(source, count):
        names = pd.read_csv(shared_data / source / "labels.csv").query("split == 'train'")["image"]
        paths = (shared_data / source / name for name in names.sample(count, random_state=1))
        return np.array([appearance(Preprocessing(size=128).square(path)) for path in paths])

    test = OutlierTest.fit(*np.split(appearances("drishti", 30), [24]))
    assert sum(map(test.rejects, appearances("jsiec", 30))) <= 1
    assert all(map(test.rejects, appearances("mexico_oct", 10)))
