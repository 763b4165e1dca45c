"""Made folder.zip and backup.zip. It runs only in a checkout of release 0.1.0 (commit 3081ec4):

PYTHONPATH=src:. python PATH/TO/make.py OUT
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from argon2 import PasswordHasher

from retinakit.clinical.grading import Note
from retinakit.screening import screener
from retinakit.service.access import users
from retinakit.service.access.actors import COMMAND_LINE
from retinakit.service.backup import back_up
from retinakit.service.cases.clinic import refer_unfinished
from retinakit.service.learning.comparison import compare_models
from retinakit.service.learning.models import add_model, switch_model
from retinakit.service.programme import Programme
from tests.service.support import Network, ScriptedScreener, dicom_photo, model_folder, photo


class Screener(ScriptedScreener):
    def screen(self, photograph, **options):
        result = super().screen(photograph, **options)
        return result.noting(Note.OTHER_EYE) if photograph.endswith(b"other eye") else result


def fill(network):
    upload, sign = network.upload, network.sign
    network["ben"], network["nurse"], network["root"]
    upload("cleared", right="0.0", left="0.1", name="Дмитрий Müller")
    upload("ab1", right="0.0", left="0.0", name="One Person")
    upload("AB1", right="17", left="0.0", name="Another Person")
    upload("retake", right="0.0", left="blurred")
    upload("unreadable", right="0.0", left=b"no picture")
    upload("sides", right=photo("1.0") + b"other eye", left="0.0")
    upload("D-17", left=dicom_photo("1.0"))
    sign("ada", upload("signed", right="1.0", left="0.0", note="a note"), "1.1", "0.0", note="Soon")
    sign("ada", upload("asked", right="1.0", left="0.0"), "0.0", "ungradable", decision="retake")
    doubted = sign("ada", upload("doubted", right="0.0", left="0.0"), "4", "0.0")
    sign("ben", doubted, "0.0", "0.0", second="true")
    overnight, examined = upload("overnight", right="0.0"), upload("examined", right="0.0")
    for case in (overnight, examined):
        network.age(case, hours=13)
    refer_unfinished(network.programme)
    sign("ada", examined, "0.0")


screener.Screener = Screener
users._HASHER = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)
out = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "service.toml").write_text("review_share = 0\n")
    with Programme(folder) as programme:
        with tempfile.TemporaryDirectory() as trained:
            model = add_model(programme, COMMAND_LINE, model_folder(Path(trained, "model"), "ours"))
        compare_models(programme, COMMAND_LINE, model)
        switch_model(programme, COMMAND_LINE, model)
        fill(network := Network(programme))
        answers = [network.fetch(case) for case in network.api.get("/api/v1/cases").json()]
        back_up(programme, COMMAND_LINE, out / "backup.zip")
    told = {"authorization": network.api.headers["authorization"], "cases": answers}
    Path(folder, "answers.json").write_text(json.dumps(told))
    shutil.make_archive(str(out / "folder"), "zip", folder)
