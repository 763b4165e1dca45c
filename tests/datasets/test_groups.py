from pathlib import Path

import pytest

from retinakit.datasets.groups import fellow_eye_keys, linked_groups


def groups_of(names):
    return linked_groups(len(names), [fellow_eye_keys(list(map(Path, names)))]).tolist()


@pytest.mark.parametrize(
    "forms",
    [
        ["{}_left.jpeg", "{}_right.jpeg"],
        ["normal/{}_Left.jpg", "glaucoma/{}_RIGHT (2).png"],
        ["{}_OD_f_1.jpg", "{}_OI_f_2.jpg", "{}_OD_f_3.jpg"],
        ["RET{}OD.jpg", "RET{}OS.jpg"],
        ["Image_{}L.jpg", "Image_{}R.jpg"],
        ["{}_l1.jpg", "{}_l2.jpg", "{}_r1.jpg"],
        ["R Smith {} left eye.jpg", "R Smith {} right eye.jpg"],
        ["L_{}.jpg", "R_{}.jpg"],
        ["fundus_left_{}.jpg", "fundus_right_{}.jpg"],
        ["left/{}.jpg", "right/{}.jpg"],
        ["{}/left.jpg", "{}/right.jpg"],
        ["{}/OD_1.jpg", "{}/OD_2.jpg", "{}/OS_1.jpg"],
        ["{}/left/1.jpg", "{}/right/2.jpg"],
    ],
)
def test_names_keep_each_patients_eyes_together(forms):
    names = [form.format(patient) for patient in range(20) for form in forms]
    assert groups_of(names) == [patient for patient in range(20) for _ in forms]


def test_names_that_pair_no_eyes_link_nothing():
    names = ["1_r_a.jpg", "1_r_b.jpg", "1_dr.jpg", "1_normal.jpg", "2_l.jpg"]
    assert groups_of(names) == [0, 1, 2, 3, 4]
