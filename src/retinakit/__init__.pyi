"""The exported names. `__init__.py` imports each from here on first use."""

from .clinical.conditions import Condition as Condition
from .clinical.conditions import Urgency as Urgency
from .clinical.diabetic import Diabetic as Diabetic
from .clinical.diabetic import DrLevel as DrLevel
from .clinical.grading import Grade as Grade
from .clinical.grading import Note as Note
from .clinical.grading import Status as Status
from .clinical.identity import Eye as Eye
from .clinical.identity import Identity as Identity
from .clinical.triage import Hold as Hold
from .clinical.triage import Outcome as Outcome
from .clinical.triage import Triage as Triage
from .errors import RetinakitError as RetinakitError
from .models.calibration import Calibration as Calibration
from .runs.scans import Written as Written
from .screening.result import Result as Result
from .screening.screener import Screener as Screener
from .screening.visits import Visit as Visit
from .service.serve import serve as serve
from .stats.estimate import Estimate as Estimate
from .workflows.audit import AuditSummary as AuditSummary
from .workflows.audit import audit as audit
from .workflows.benchmark.command import benchmark as benchmark
from .workflows.benchmark.report import Benchmarked as Benchmarked
from .workflows.calibrate import Calibrated as Calibrated
from .workflows.calibrate import calibrate as calibrate
from .workflows.cohort import CohortSummary as CohortSummary
from .workflows.cohort import cohort as cohort
from .workflows.embed import embed as embed
from .workflows.encoder import load_encoder as load_encoder
from .workflows.evaluate import Evaluated as Evaluated
from .workflows.evaluate import evaluate as evaluate
from .workflows.explain.command import explain as explain
from .workflows.measure.command import Measured as Measured
from .workflows.measure.command import measure as measure
from .workflows.predict import predict as predict
from .workflows.pretrain.command import pretrain as pretrain
from .workflows.pretrain.run import Pretrained as Pretrained
from .workflows.screen.command import Screening as Screening
from .workflows.screen.command import screen as screen
from .workflows.train.command import Trained as Trained
from .workflows.train.command import train as train

__version__: str
