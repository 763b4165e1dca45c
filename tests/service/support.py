"""A scripted screener, photographs that carry their script, and the people who use the service."""

import html
import io
import itertools
import re
import socket
import time
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pydicom
from fastapi.testclient import TestClient
from PIL import Image, ImageDraw
from pydicom import uid
from sqlalchemy import select

from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Identity
from retinakit.models.card import Card
from retinakit.screening.disc import Disc
from retinakit.screening.result import Result
from retinakit.service.access import sites, users
from retinakit.service.access.actors import COMMAND_LINE, Role
from retinakit.service.cases.grades import reader_grade
from retinakit.service.storage.schema import Case, Patient
from retinakit.service.web.app import create_app
from retinakit.service.web.guard import COOKIE, csrf_token

PASSWORD = "correct horse battery"
PEOPLE = {
    "nurse": (Role.OPERATOR, "North"),
    "south-nurse": (Role.OPERATOR, "South"),
    "ada": (Role.SPECIALIST, ""),
    "ben": (Role.SPECIALIST, ""),
    "south-reader": (Role.SPECIALIST, "South"),
    "root": (Role.ADMINISTRATOR, ""),
}
_SERIAL = itertools.count()


class ScriptedScreener:
    """Says the codes and notes in the file. A model named `blind` calls everything normal."""

    def __init__(self, folder, *, concurrent):
        self.card = Card.read(folder)

    def screen(self, photograph, *, name="", identity=None):
        content = photograph if isinstance(photograph, bytes) else Path(photograph).read_bytes()
        script = re.search(rb"VERDICT<(.*?)>", content)
        identity = identity or Identity()
        if not script:
            return Result(name, identity, Grade(Status.ERROR), error="not an image")
        verdict, *notes = script[1].decode().split(" ")
        verdict = "0.0" if self.card.name == "blind" else verdict
        if verdict == "blurred":
            return Result(name, identity, Grade(Status.RETAKE, notes=(Note.BLURRED,)))
        grade, diabetic = reader_grade(verdict.split(";"))
        grade = replace(grade, notes=tuple(Note[note] for note in notes))
        score = 0.9 if grade.referable else 0.1
        heat = np.zeros((8, 8), np.float32)
        heat[3, 3] = score
        outline = np.float32([[0.7, 0.4], [0.9, 0.4], [0.9, 0.6], [0.7, 0.6]])
        disc = Disc(outline, 120 * outline)
        return Result(
            name,
            identity,
            grade,
            quality=90,
            p_referable=score,
            diabetic=diabetic,
            heat=heat,
            disc=disc,
        )


def _disc():
    image = Image.new("RGB", (160, 120))
    ImageDraw.Draw(image).ellipse((25, 5, 135, 115), fill=(190, 90, 40))
    return image


def photo(verdict="0.0", image=None):
    """A JPEG unlike any other, with metadata that must not be carried on."""
    stream = io.BytesIO()
    (image or _disc()).save(stream, "JPEG", comment=f"VERDICT<{verdict}> {next(_SERIAL)}")
    return stream.getvalue()


def dicom_photo(verdict="0.0", laterality="L", *, image=None, **tags):
    dataset = pydicom.Dataset()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.SOPInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    dataset.StudyInstanceUID, dataset.StudyDate, dataset.StudyTime = "1.2.3.4", "20240105", "0930"
    dataset.PatientID, dataset.PatientName, dataset.StudyID = "D-17", "Müller^张伟", "1"
    dataset.Modality, dataset.ImageLaterality = "OP", laterality
    dataset.ImageComments = f"VERDICT<{verdict}>"
    dataset.set_pixel_data(np.asarray(image or _disc()), "RGB", 8)
    dataset.update(tags)
    stream = io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    return stream.getvalue()


def model_folder(folder, name):
    """The card of a model that only `ScriptedScreener` can run."""
    folder.mkdir()
    Card(name=name, task="screening", classes=[name], graphs={}).write(folder)
    return folder


class Browser(TestClient):
    def submit(self, path, files=None, **fields):
        fields = {"csrf": csrf_token(self.cookies.get(COOKIE, "")), **fields}
        return self.post(path, data=fields, files=files)

    def in_place(self, path, files=None, **fields):
        """As the pages' script posts: a refusal comes back as JSON."""
        fields = {"csrf": csrf_token(self.cookies.get(COOKIE, "")), **fields}
        return self.post(path, data=fields, files=files, headers={"Accept": "application/json"})

    def search(self, path, text):
        return self.get(self.submit(path, text=text).headers["location"])

    def log_in(self, login, password=PASSWORD):
        self.get("/login")
        return self.submit("/login", login=login, password=password)


class Network:
    """Two sites, North and South. People are added and logged in when first asked for."""

    def __init__(self, programme):
        self.programme, self.app = programme, create_app(programme)
        self.api, self.south_api = self._client("North"), self._client("South")
        self.people = {}

    def browser(self, **options):
        return Browser(self.app, follow_redirects=False, **options)

    def __getitem__(self, login):
        if login not in self.people:
            role, site = PEOPLE[login]
            details = {"role": role, "site": site, "full_name": f"Dr {login.title()}"}
            users.add_user(self.programme, COMMAND_LINE, login, PASSWORD, **details)
            self.people[login] = self.browser()
            assert self.people[login].log_in(login).status_code == 303
        return self.people[login]

    def post(self, patient="P1", *, right=None, left=None, api=None, **fields):
        """Each eye is a verdict, a file's bytes, or None."""
        files = [
            ("images", (f"{eye}.jpg", photo(given) if isinstance(given, str) else given))
            for eye, given in (("right", right), ("left", left))
            if given is not None
        ]
        data = {"patient": patient, **fields}
        return (api or self.api).post("/api/v1/cases", data=data, files=files)

    def upload(self, *arguments, **options):
        response = self.post(*arguments, **options)
        assert response.status_code == 201, response.text
        return response.json()

    def fetch(self, case):
        return self.api.get(f"/api/v1/cases/{case['id']}").json()

    def reading(self, reader, case, *marks, **fields):
        """The reading page's form, with one string of codes for each photograph."""
        page = self[reader].get(f"/read/{case['id']}").text
        form = {"version": re.search(r'name="version" value="(\d+)"', page)[1]}
        form["shown"] = html.unescape(re.search(r'name="shown" value="(.*?)"', page)[1])
        for image, codes in zip(self.fetch(case)["images"], marks, strict=True):
            form[f"eye-{image['id']}"] = image["eye"] or ""
            form[f"marks-{image['id']}"] = codes.split(";") if codes else []
        return form | fields

    def sign(self, reader, case, *marks, **fields):
        form = self.reading(reader, case, *marks, **fields)
        response = self[reader].submit(f"/read/{case['id']}", **form)
        assert response.status_code == 303, response.text
        return self.fetch(case)

    def mend(self, case, action, who="nurse", **fields):
        response = self[who].in_place(
            f"/cases/{case['id']}/{action}", **{"reason": "a slip"} | fields
        )
        assert response.status_code == 303, response.text
        return self.fetch(case)

    def listed(self, path, who="nurse"):
        """The patient ids on a list's page, in order."""
        return re.findall(
            r'href="/(?:cases|patients|read)/\w+"><bdi>(.*?)</bdi>', self[who].get(path).text
        )

    def patient_page(self, identifier):
        return next(f"/patients/{x.id}" for x in self.rows(Patient) if x.identifier == identifier)

    def queue(self, reader="ada"):
        return re.findall(r'href="/read/(\w+)"', self[reader].get("/queue").text)

    def age(self, case, **span):
        with self.programme.database.write() as session:
            session.get(Case, case["id"]).created_at -= timedelta(**span)

    def rows(self, table):
        with self.programme.database.read() as session:
            return session.scalars(select(table)).all()

    def files(self):
        return list(self.programme.data.glob("photographs/*/*"))

    def _client(self, site):
        token = sites.issue_token(self.programme, COMMAND_LINE, site)
        return self.browser(headers={"Authorization": f"Bearer {token}"})


def in_days(days):
    return str(date.today() + timedelta(days))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
