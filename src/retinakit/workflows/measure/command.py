"""`retinakit measure`: photographs to measurements.csv, masks and report.html."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from retinakit.datasets.inputs import collect_inputs
from retinakit.errors import RetinakitError
from retinakit.files import StrPath
from retinakit.measuring.columns import COLUMNS, in_micrometres
from retinakit.measuring.measurer import MASK_COLUMNS
from retinakit.models.card import MEASURING, Card
from retinakit.predictions.masks import MASKS, write_masks
from retinakit.predictions.writing import renamed
from retinakit.reports.measuring.report import REPORT, Entry, write_report
from retinakit.runs.batch import run_batch
from retinakit.runs.output import Output
from retinakit.runs.scans import Scan, Written
from retinakit.tables.source import Sources, as_sources
from retinakit.tables.spreadsheet import row_writer
from retinakit.workflows.measure.job import MeasuringJob, Record, pictures_in, read_outcome
from retinakit.workflows.measure.scale import SCALE, fault_of_scale, is_scale_column, listed_scale

if TYPE_CHECKING:
    import pandas as pd

_TABLE = "measurements.csv"
_OF_THE_INPUT = ("image", "patient", "eye")
_NUMBERS = (*COLUMNS, SCALE, "quality")
_ALWAYS = (*_OF_THE_INPUT, "status", "reason", *_NUMBERS, "model")


@dataclass(frozen=True)
class Measured(Written):
    """What `measure` found."""

    @cached_property
    def table(self) -> "pd.DataFrame":
        """measurements.csv as a DataFrame, with ids as text and NaN where nothing was measured."""
        table = super().table
        return table.assign(**{x: table[x].replace("", "nan").astype(float) for x in _NUMBERS})


def measure(
    paths: Sources,
    *,
    out: StrPath | None = None,
    masks: bool = False,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    report: bool = True,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Measured:
    """Measure the vessels, disc, cup and lesions in files, folders, tables or DataFrames.

    Every input gets a row in the result's `table`, and a table's other columns pass through. Files
    are written only with `out`, and then an interrupted run resumes when repeated. `masks` adds
    PNG masks. `scheduler` is the address of a Dask cluster.
    """
    if masks and out is None:
        raise RetinakitError("Masks are files, so they need a folder: give out=.")
    sources = as_sources(paths, image=image, images=images)
    inputs = collect_inputs(sources)
    scales = list(map(listed_scale, inputs))
    read = [*sources, *(item.path for item in inputs)]
    names = [_TABLE, REPORT, MASKS]
    output = None if out is None else Output(out, names, overwrite=overwrite, inputs=read)
    job = MeasuringJob(with_masks=masks, with_pictures=report and out is not None)
    others = _passed_through(name for item in inputs for name in item.cells)
    columns = [*_ALWAYS, *MASK_COLUMNS * masks, *dict.fromkeys(others.values())]
    card = Card.read(MEASURING, any_task=True)
    blank = dict.fromkeys(columns) | {"model": f"{card.name} {card.fingerprint}"}
    entries, problems = [], []
    with run_batch(job, list(map(Scan, inputs)), output, "Measuring", scheduler=scheduler) as batch:
        with row_writer(batch.folder / _TABLE, columns) as write:
            for item, scale, (_, outcome) in zip(inputs, scales, batch, strict=True):
                record, files = read_outcome(outcome, item.identity)
                record = _scaled(record, scale)
                named = write_masks(batch.folder, item.name, files) if files else {}
                write(blank | renamed(item.cells, others) | _row(item.name, record) | named)
                if outcome.error:
                    problems.append((item.name, outcome.error))
                if job.with_pictures:
                    entries.append(Entry.of(item.name, record.reasons, record.cells))
        if job.with_pictures:
            write_report(batch.folder, entries, lambda place: pictures_in(batch.outcome(place)))
        if output is None:
            return Measured.in_memory(batch.folder / _TABLE, problems)
        return Measured(output.folder / _TABLE, len(inputs), problems)


def _passed_through(given: Iterable[str]) -> dict[str, str]:
    """What each other column of an input table is called in measurements.csv."""
    ours = {*_ALWAYS, *MASK_COLUMNS}
    return {
        name: f"input_{name}" if name.casefold() in ours else name
        for name in dict.fromkeys(given)
        if name not in _OF_THE_INPUT and not is_scale_column(name)
    }


def _scaled(record: Record, listed: float | None) -> Record:
    """With micrometres, if the scale is known and plausible. A table's outranks the file's."""
    scale = listed or record.um_per_px
    if scale is None or record.field_px is None:
        return replace(record, um_per_px=None)
    if fault := fault_of_scale(scale, record.field_px):
        return replace(record, um_per_px=None, reasons=[*record.reasons, fault])
    return replace(
        record, um_per_px=scale, cells=record.cells | in_micrometres(record.cells, scale)
    )


def _row(image: str, record: Record) -> dict[str, object]:
    return {
        "image": image,
        "patient": record.identity.patient,
        "eye": record.identity.eye,
        "status": record.status,
        "reason": "; ".join(record.reasons),
        "quality": record.quality,
        SCALE: record.um_per_px and f"{record.um_per_px:.6g}",
        **{name: f"{value:.6g}" for name, value in record.cells.items()},
    }
