"""No sequence of uploads, corrections, readings and days loses a patient or their urgency."""

import io
import shutil
import tempfile
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import time_machine
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

from retinakit.clinical.conditions import Urgency
from retinakit.errors import RetinakitError
from retinakit.service.access import users
from retinakit.service.access.actors import COMMAND_LINE, Actor, Role
from retinakit.service.cases import clinic, corrections, queue, reading, refiling
from retinakit.service.cases.opinions import Opinion
from retinakit.service.errors import QuestionError
from retinakit.service.intake.receiving import Cover, receive, receive_retake
from retinakit.service.intake.uploads import Upload
from retinakit.service.programme import Programme
from retinakit.service.register import lists
from retinakit.service.storage.schema import Case, Patient, today
from tests.service.support import PASSWORD, photo

PATIENTS = st.sampled_from(["A", "a", "B", "0B"])
EYES = st.sampled_from(["left", "right"])
CODES = ["0.0", "0.0", "0.0", "0.3", "17", "1.0", "4", "3"]
FILES = st.lists(
    st.tuples(EYES, st.sampled_from([*CODES, "blurred", "again"])), min_size=1, max_size=3
)
PICK = st.integers(0, 5)


def gravity(case):
    rank = Urgency(case.urgency).rank if case.urgency else 0
    return (case.outcome == "refer", rank)


class Clinic(RuleBasedStateMachine):
    template = None

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.programme = self.stack.enter_context(
            Programme(shutil.copytree(self.template, f"{folder}/data"))
        )
        self.clock = self.stack.enter_context(time_machine.travel(datetime.now(UTC)))
        everyone = users.all_users(self.programme)
        *self.readers, self.nurse = (Actor(x.login, x.site_id, x.role, x.id) for x in everyone)
        self.cases, self.before, self.last_file = [], {}, photo()

    def teardown(self):
        self.stack.close()

    def attempt(self, action, *arguments, pick=0, **options):
        """Refusals change nothing, and a question gets one of its answers."""
        with suppress(RetinakitError):
            try:
                action(*arguments, **options)
            except QuestionError as question:
                answer = list(question.answers)[pick % len(question.answers)]
                action(*arguments, **options | {"answer": answer})

    def uploads(self, files):
        for eye, verdict in files:
            self.last_file = self.last_file if verdict == "again" else photo(verdict)
            yield Upload.checked(
                "a.jpg", io.BytesIO(self.last_file), self.programme.config, eye=eye
            )

    def case(self, pick):
        return self.cases[pick % len(self.cases)]

    def correction(self, pick):
        return corrections.Correction(self.programme, self.nurse, self.case(pick).id, "a slip")

    @initialize(files=FILES)
    def begin(self, files):
        receive(self.programme, self.nurse, list(self.uploads(files)), Cover("A"))

    @rule(
        patient=PATIENTS, files=FILES, pick=PICK, symptoms=st.sampled_from(["", "", "", "sudden"])
    )
    def upload(self, patient, files, pick, symptoms):
        arguments = (
            self.programme,
            self.nurse,
            list(self.uploads(files)),
            Cover(patient, symptoms=symptoms),
        )
        self.attempt(receive, *arguments, pick=pick, answer="")

    @rule(pick=PICK, files=FILES)
    def retake(self, pick, files):
        self.attempt(
            receive_retake,
            self.programme,
            self.nurse,
            list(self.uploads(files)),
            self.case(pick).id,
        )

    @rule(
        pick=PICK,
        reader=st.integers(0, 1),
        codes=st.lists(st.sampled_from([*CODES, "ungradable"]), min_size=1, max_size=2),
        decision=st.sampled_from(["", "", "", "retake", "routine", "urgent"]),
        sign=st.booleans(),
    )
    def read(self, pick, reader, codes, decision, sign):
        case = self.case(pick)
        marks = {x.id: [codes[n % len(codes)]] for n, x in enumerate(case.photographs)}
        arguments = (
            self.readers[reader],
            case.id,
            case.version,
            Opinion(marks=marks, decision=decision),
        )
        self.attempt(reading.submit, self.programme, *arguments, sign=sign)

    @rule(pick=PICK, action=st.sampled_from(["swap_eyes", "withdraw", "reinstate", "reinstate"]))
    def correct_case(self, pick, action):
        self.attempt(getattr(corrections, action), self.correction(pick))

    @rule(pick=PICK, eye=st.sampled_from(["left", "right", ""]))
    def record_one_eye(self, pick, eye):
        self.attempt(corrections.set_only_eye, self.correction(pick), eye)

    @rule(pick=PICK, which=PICK, eye=EYES, patient=PATIENTS, action=st.integers(0, 3))
    def correct_photograph(self, pick, which, eye, patient, action):
        photographs = self.case(pick).all_photographs
        chosen = photographs[which % len(photographs)].id if photographs else ""
        function, *more = [
            (corrections.remove_photograph,),
            (corrections.restore_photograph,),
            (corrections.set_eye, eye),
            (refiling.move_photograph, patient),
        ][action]
        self.attempt(function, self.correction(pick), chosen, *more, pick=which)

    @rule(pick=PICK, patient=PATIENTS, answer=PICK)
    def correct_id(self, pick, patient, answer):
        self.attempt(refiling.correct_patient, self.correction(pick), patient, "", pick=answer)

    @rule(pick=PICK, status=st.sampled_from(["", "seen", "missed", "declined"]))
    def follow_up(self, pick, status):
        self.attempt(
            clinic.record_referral, self.programme, self.nurse, self.case(pick).id, status, None
        )

    @rule(days=st.sampled_from([1, 1, 15, 40, 400]))
    def wait(self, days):
        self.clock.shift(timedelta(days))
        clinic.refer_unfinished(self.programme)
        with self.programme.database.read() as session:
            unfinished = session.scalars(select(Case).filter_by(state="unfinished")).all()
        assert all(case.signed_at and case.due >= today() for case in unfinished)

    @invariant()
    def only_a_signature_makes_an_outcome_milder(self):
        with self.programme.database.read() as session:
            self.cases = session.scalars(select(Case).order_by(Case.created_at)).all()
        for case in self.cases:
            if case.withdrawn_on:  # it is compared again if it is reinstated
                continue
            old, self.before[case.id] = self.before.get(case.id, case), case
            if len(case.readings) > len(old.readings) and case.readings[-1].signed:
                continue
            # A referral for want of a photograph ends when each eye has been seen after all.
            made_good = old.lapsed and (not case.lapsed or self.seen_since(case))
            if made_good:
                assert self.seen_since(case) or not case.eyes_wanted
                assert Urgency(old.held_urgency or "observation").rank <= gravity(case)[1]
            elif old.outcome == "refer":
                assert gravity(case) >= gravity(old) and case.due <= old.due
            else:
                assert gravity(case)[1] >= gravity(old)[1]

    def seen_since(self, case):
        later = (
            x
            for x in self.cases
            if x.patient_id == case.patient_id and x.created_at > case.created_at
        )
        return any(not (x.withdrawn_on or x.eyes_wanted) for x in later)

    @invariant()
    def every_patient_is_on_a_list(self):
        waiting = queue.waiting_cases(self.programme, self.readers[0], None)
        referred = lists.referrals(self.programme, self.nurse, "", None)
        followed = [*waiting, *lists.clinic_work(self.programme, self.nurse, None)]
        followed += [case for case in referred if case.referral in ("", "missed")]
        due = {
            patient.id for patient in lists.patients(self.programme, self.nurse, "due", "", None)
        }
        with self.programme.database.read() as session:
            patients, cases = (
                session.scalars(select(Patient)).all(),
                session.scalars(select(Case)).all(),
            )
        for case in cases:
            assert case.due or case.withdrawn_on
            if case.outcome == "refer" and not case.signed_at:
                assert case.id in {each.id for each in waiting}
            if case.state not in ("cleared", "closed", "replaced", "withdrawn"):
                assert case.id in {each.id for each in followed}
        for patient in patients:
            recalled = patient.id in due or (patient.recall_on and patient.recall_on > today())
            assert recalled or patient.id in {case.patient_id for case in followed}


def test_no_sequence_of_steps_loses_a_patient_or_their_urgency(scripted, tmp_path):
    with Programme(tmp_path) as programme:
        for login in ("ada", "ben"):
            users.add_user(programme, COMMAND_LINE, login, PASSWORD, role=Role.SPECIALIST)
        users.add_user(programme, COMMAND_LINE, "nurse", PASSWORD, role=Role.OPERATOR, site="North")
    Clinic.template = tmp_path
    run_state_machine_as_test(Clinic, settings=settings(max_examples=30, stateful_step_count=25))
