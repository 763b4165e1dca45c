"""Screen fundus photographs, train retinal models and evaluate them."""

from importlib import import_module
from typing import TYPE_CHECKING

from retinakit.errors import RetinakitError

if TYPE_CHECKING:
    from retinakit.screening.screener import Screener as Screener
    from retinakit.service.serve import serve as serve
    from retinakit.workflows.audit import audit as audit
    from retinakit.workflows.benchmark.command import benchmark as benchmark
    from retinakit.workflows.calibrate import calibrate as calibrate
    from retinakit.workflows.cohort import cohort as cohort
    from retinakit.workflows.embed import embed as embed
    from retinakit.workflows.evaluate import evaluate as evaluate
    from retinakit.workflows.explain.command import explain as explain
    from retinakit.workflows.predict import predict as predict
    from retinakit.workflows.pretrain.command import pretrain as pretrain
    from retinakit.workflows.screen.command import screen as screen
    from retinakit.workflows.train.command import train as train

# Imported on first use, so that `import retinakit` and `--help` answer at once.
_MODULES = {
    "Screener": "screening.screener",
    "screen": "workflows.screen.command",
    "train": "workflows.train.command",
    "predict": "workflows.predict",
    "embed": "workflows.embed",
    "audit": "workflows.audit",
    "cohort": "workflows.cohort",
    "evaluate": "workflows.evaluate",
    "calibrate": "workflows.calibrate",
    "benchmark": "workflows.benchmark.command",
    "pretrain": "workflows.pretrain.command",
    "explain": "workflows.explain.command",
    "serve": "service.serve",
}
__all__ = ["RetinakitError"]
__all__ += list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'retinakit' has no attribute {name!r}")
    return getattr(import_module(f"retinakit.{_MODULES[name]}"), name)
