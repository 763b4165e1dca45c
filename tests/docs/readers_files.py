"""Tiny files, in the current folder, under the names that the manual's examples use."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sqlalchemy import update

import retinakit
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Patient
from tests.docs.manual import ROOT
from tests.service.support import Network
from tests.training.toy import photograph

SIDE = 160
NORMAL, GLAUCOMA = "0.0", "10.0"
NAMES = {NORMAL: "normal", GLAUCOMA: "glaucoma"}
PLAIN_FOLDERS = ("archive", "new_images", "new_photos", "photographs", "photos", "scans")


def write_readers_files():
    rng = np.random.default_rng(0)
    shutil.copytree(ROOT / "examples", "examples")
    rows = _labelled(Path(), 12, rng)
    for folder in ("clinic2", "rfmid", "rfmid2", "others"):
        _labelled(Path(folder), 2, rng)
    _labelled(Path("jsiec"), 6, rng)
    for folder in PLAIN_FOLDERS:
        shutil.copytree("others/graded_photos", folder)
    _class_folders(rows)
    _records(rows)
    _earlier_results(rows)
    _programme(rows[:12])


def _labelled(folder, patients, rng):
    """A labels.csv with both eyes of each patient; every other one has glaucoma."""
    (folder / "graded_photos").mkdir(parents=True)
    rows = []
    for number in range(patients):
        label, kind = ((NORMAL, "clear"), (GLAUCOMA, "pale"))[number % 2]
        for eye in ("left", "right"):
            image = f"graded_photos/{number:03}_{eye}.jpg"
            cv2.imwrite(str(folder / image), photograph(kind, rng, SIDE)[..., ::-1])
            visit = {"site": "AB"[number // 2 % 2], "date": f"2020-01-{number + 1:02}"}
            rows.append(dict(image=image, label=label, patient=f"{number:03}", eye=eye, **visit))
    table = pd.DataFrame(rows)
    table.to_csv(folder / "labels.csv", index=False)
    return table


def _split_of(patient):
    return ("train", "val", "test")[int(patient) // 2 % 3]


def _class_folders(rows):
    for row in rows.itertuples():
        folder = Path("data", _split_of(row.patient), NAMES[row.label])
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(row.image, folder)


def _records(rows):
    """Graders' tables, and the scans and diagnoses of a cohort."""
    rows.to_csv("grades.csv", index=False)
    rows.to_excel("grades.xlsx", index=False)
    mine = rows.assign(diagnosis=rows["label"].map(NAMES), grade=rows.index % 5)
    mine.drop(columns="label").to_csv("mine.csv", index=False)
    rows.drop(columns="label").assign(age=60).to_csv("scans.csv", index=False)
    events = []
    for patient, label in rows.groupby("patient")["label"].first().items():
        events += [
            (patient, "H35.32", "2019-06-01", "right"),
            (patient, "Z00", "2024-06-01", "both"),
        ]
        if label == GLAUCOMA:
            events += [(patient, code, "2020-06-01", "left") for code in ("I50", "H35.32")]
    diagnoses = pd.DataFrame(events, columns=["patient", "code", "date", "eye"])
    diagnoses.to_csv("diagnoses.csv", index=False)


def _earlier_results(rows):
    rows.assign(label=rows["label"].map(NAMES)).to_csv("named.csv", index=False)
    splits = list(rows["patient"].map(_split_of))
    retinakit.train("named.csv", out="run", recipe="frozen", splits=splits, report=False)
    for folder in ("resnet", "vit", "pretrained"):
        shutil.copytree("run", folder)
    retinakit.screen("graded_photos", out="screened", report=False)


def _programme(rows):
    """A service with a signed case for each patient."""
    with Programme(Path("programme")) as programme:
        network = Network(programme)
        for patient, eyes in rows.groupby("patient"):
            left, right = (Path(image).read_bytes() for image in eyes["image"])
            case = network.upload(patient, left=left, right=right)
            network.sign("ada", case, *eyes["label"])
            with programme.database.write() as session:
                chosen = update(Patient).where(Patient.identifier == patient)
                session.execute(chosen.values(split=_split_of(patient)))
