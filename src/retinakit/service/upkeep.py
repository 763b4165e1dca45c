"""Background work. There is no queue to lose: each job does what the tables say is left undone."""

from datetime import UTC

from apscheduler.schedulers.background import BackgroundScheduler  # type: ignore[import-untyped]

from retinakit.service.cases.clinic import refer_unfinished
from retinakit.service.dicom.delivery import deliver_due
from retinakit.service.dicom.tls import Credentials
from retinakit.service.intake.screening import screen_abandoned
from retinakit.service.intake.watching import Watcher
from retinakit.service.programme import Programme


def start_upkeep(programme: Programme, credentials: Credentials) -> BackgroundScheduler:
    """Start the periodic jobs. Every replica may run them."""
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    scheduler.add_job(screen_abandoned, args=[programme], kwargs={"at_once": True})
    for job, arguments, seconds in (
        (screen_abandoned, [programme], 15),
        (Watcher(programme).scan, [], programme.config.watch_seconds),
        (deliver_due, [programme, credentials], programme.config.delivery_seconds / 2),
        (refer_unfinished, [programme], 15),
        (programme.vault.settle_abandoned, [], 600),
    ):
        scheduler.add_job(job, "interval", arguments, seconds=seconds)
    scheduler.start()
    return scheduler
