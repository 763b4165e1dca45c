"""Screen fundus photographs, train retinal models and evaluate them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retinakit.clinical.conditions import Condition as Condition
    from retinakit.clinical.conditions import Urgency as Urgency
    from retinakit.clinical.diabetic import Diabetic as Diabetic
    from retinakit.clinical.diabetic import DrLevel as DrLevel
    from retinakit.clinical.grading import Grade as Grade
    from retinakit.clinical.grading import Note as Note
    from retinakit.clinical.grading import Status as Status
    from retinakit.clinical.identity import Eye as Eye
    from retinakit.clinical.identity import Identity as Identity
    from retinakit.clinical.triage import Hold as Hold
    from retinakit.clinical.triage import Outcome as Outcome
    from retinakit.clinical.triage import Triage as Triage
    from retinakit.errors import RetinakitError as RetinakitError
    from retinakit.models.calibration import Calibration as Calibration
    from retinakit.runs.scans import Written as Written
    from retinakit.screening.result import Result as Result
    from retinakit.screening.screener import Screener as Screener
    from retinakit.screening.visits import Visit as Visit
    from retinakit.service.serve import serve as serve
    from retinakit.stats.estimate import Estimate as Estimate
    from retinakit.workflows.audit import AuditSummary as AuditSummary
    from retinakit.workflows.audit import audit as audit
    from retinakit.workflows.benchmark.command import benchmark as benchmark
    from retinakit.workflows.benchmark.report import Benchmarked as Benchmarked
    from retinakit.workflows.calibrate import Calibrated as Calibrated
    from retinakit.workflows.calibrate import calibrate as calibrate
    from retinakit.workflows.cohort import CohortSummary as CohortSummary
    from retinakit.workflows.cohort import cohort as cohort
    from retinakit.workflows.embed import embed as embed
    from retinakit.workflows.encoder import load_encoder as load_encoder
    from retinakit.workflows.evaluate import Evaluated as Evaluated
    from retinakit.workflows.evaluate import evaluate as evaluate
    from retinakit.workflows.explain.command import explain as explain
    from retinakit.workflows.predict import predict as predict
    from retinakit.workflows.pretrain.command import pretrain as pretrain
    from retinakit.workflows.pretrain.run import Pretrained as Pretrained
    from retinakit.workflows.screen.command import Screening as Screening
    from retinakit.workflows.screen.command import screen as screen
    from retinakit.workflows.train.command import Trained as Trained
    from retinakit.workflows.train.command import train as train

__version__ = "0.1.0"

# Imported on first use, so that `import retinakit` and `--help` answer at once.
_MODULES = {
    "Screener": "screening.screener",
    "screen": "workflows.screen.command",
    "Screening": "workflows.screen.command",
    "train": "workflows.train.command",
    "Trained": "workflows.train.command",
    "predict": "workflows.predict",
    "embed": "workflows.embed",
    "load_encoder": "workflows.encoder",
    "evaluate": "workflows.evaluate",
    "Evaluated": "workflows.evaluate",
    "calibrate": "workflows.calibrate",
    "Calibrated": "workflows.calibrate",
    "explain": "workflows.explain.command",
    "audit": "workflows.audit",
    "AuditSummary": "workflows.audit",
    "cohort": "workflows.cohort",
    "CohortSummary": "workflows.cohort",
    "benchmark": "workflows.benchmark.command",
    "Benchmarked": "workflows.benchmark.report",
    "pretrain": "workflows.pretrain.command",
    "Pretrained": "workflows.pretrain.run",
    "serve": "service.serve",
    "Written": "runs.scans",
    "Result": "screening.result",
    "Visit": "screening.visits",
    "Condition": "clinical.conditions",
    "Urgency": "clinical.conditions",
    "Grade": "clinical.grading",
    "Status": "clinical.grading",
    "Note": "clinical.grading",
    "Diabetic": "clinical.diabetic",
    "DrLevel": "clinical.diabetic",
    "Identity": "clinical.identity",
    "Eye": "clinical.identity",
    "Triage": "clinical.triage",
    "Outcome": "clinical.triage",
    "Hold": "clinical.triage",
    "Estimate": "stats.estimate",
    "Calibration": "models.calibration",
    "RetinakitError": "errors",
}
# These two need PyTorch, which `import *` must not.
__all__ = [name for name in _MODULES if name not in ("Benchmarked", "Pretrained")]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'retinakit' has no attribute {name!r}")
    return getattr(import_module(f"retinakit.{_MODULES[name]}"), name)
