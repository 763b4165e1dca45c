"""`retinakit explain`: any model folder's heatmaps, drawn on the original pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from retinakit.attribution.choices import (
    ADDITIVE,
    DEFAULT_MAX_SIDE,
    DEFAULT_METHOD,
    DEFAULT_STEPS,
    AttributionMethod,
)
from retinakit.clinical.grading import Status
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.files import StrPath
from retinakit.imaging.decode import ImageSource, decode
from retinakit.imaging.oct import Slices
from retinakit.imaging.placement import frame_of
from retinakit.models.card import Card, model_folder
from retinakit.predictions.writing import failed
from retinakit.progress import say
from retinakit.reports.overlay import draw_overlay
from retinakit.runs.output import Output
from retinakit.runs.scans import Scan, Written, collect_scans, each_scan
from retinakit.tables.source import Sources, as_sources
from retinakit.tables.spreadsheet import write_table
from retinakit.workflows.arguments import as_names
from retinakit.workflows.explain.files import (
    MAPS,
    MAPS_TABLE,
    OVERLAYS,
    TABLE,
    file_stem,
    refuse_own_output,
)
from retinakit.workflows.explain.wording import Answer, captions, predicted_classes, probability
from retinakit.workflows.extras import require_training
from retinakit.workflows.predict import answerer

if TYPE_CHECKING:
    from retinakit.attribution.explainer import Explainer

_COLUMNS = ("status", "reason", "prediction", "method", "classes", "overlays", "maps")
_MAP_COLUMNS = ("class", "probability", "score", "reference_score", "total", "outside")
_MOST_BACKGROUND = 24  # as in Cen et al. 2021
_SMALLEST_SIDE = 32


def explain(
    model: StrPath,
    paths: Sources,
    *,
    out: StrPath,
    method: AttributionMethod | None = None,
    classes: str | Sequence[str] = (),
    background: Sources | None = None,
    steps: int = DEFAULT_STEPS,
    max_side: int = DEFAULT_MAX_SIDE,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    slices: Slices = "middle",
    device: str | None = None,
    overwrite: bool = False,
) -> Written:
    """Write an overlay and a raw map for each input and class, and a row for each input.

    `classes` defaults to those predicted, and `method` to expected gradients. These and
    DeepSHAP compare with the `background` pictures, or else with blurred copies; `steps`
    is the number of gradients on the way to each. Pictures are reduced to `max_side` pixels.
    """
    require_training("Explaining")
    from retinakit.attribution.explainer import Explainer
    from retinakit.attribution.targets import readout_of
    from retinakit.training.devices import describe_device, using_device

    if max_side < _SMALLEST_SIDE:
        raise RetinakitError(f"--max-side must be at least {_SMALLEST_SIDE}, not {max_side}.")
    folder, out = model_folder(str(model)) or Path(model), Path(out)
    sources = as_sources(paths, image=image, images=images)
    card, scans = Card.read(folder), collect_scans(sources, slices)
    chosen, method = as_names(classes), method or DEFAULT_METHOD
    for name in chosen:
        readout_of(card, name)
    others = [] if background is None else collect_scans(background, "middle")
    files = [scan.input.path for scan in [*scans, *others]]
    refuse_own_output(out, files)
    names, inputs = [TABLE, MAPS_TABLE, OVERLAYS, MAPS], [*sources, *files]
    output = Output(out, names, overwrite=overwrite, inputs=inputs)
    key = ["image", *["slice"] * any(scan.slice for scan in scans)]
    with using_device(device, "Choose --method grad-cam, which needs the least."):
        explainer = Explainer(folder, method, background=_background(others), steps=steps)
        answer = answerer(folder, concurrent=False)
        say(describe_device())
        # The answer decodes for itself, at reduced size, so that it is exactly `predict`'s.
        answers = each_scan(lambda source: (decode(source), answer(source)), scans, "Explaining")
        with output.writing() as results:
            drawer = _Drawer(explainer, results, chosen, max_side)
            # Predictions come from other threads; a network with hooks on it serves only this one.
            done = [drawer.record(number, *answered) for number, answered in enumerate(answers, 1)]
            map_rows = (row for _, maps in done for row in maps)
            write_table(results / MAPS_TABLE, [*key, *_MAP_COLUMNS, "overlay", "map"], map_rows)
            write_table(results / TABLE, [*key, *_COLUMNS], (row for row, _ in done))
    problems = [(str(row["image"]), str(row["reason"])) for row, maps in done if not maps]
    return Written(out / TABLE, len(scans), problems)


def _background(scans: Sequence[Scan]) -> list[ImageSource]:
    """Reference pictures from across all that were given, which may be sorted by class."""
    places = np.linspace(0, len(scans) - 1, min(len(scans), _MOST_BACKGROUND)).round().astype(int)
    pictures: list[ImageSource] = []
    for scan, picture in each_scan(decode, [scans[place] for place in places], "Background"):
        if isinstance(picture, UnreadableImageError):
            raise RetinakitError(f"The background picture {scan.input.name}: {picture}.")
        pictures.append(picture)
    return pictures


@dataclass(frozen=True)
class _Drawer:
    explainer: "Explainer"
    out: Path
    chosen: Sequence[str]
    max_side: int

    def record(
        self, number: int, scan: Scan, outcome: tuple[ImageSource, Answer] | UnreadableImageError
    ) -> tuple[Answer, list[Answer]]:
        """Write one input's maps, and give its rows of both tables."""
        key, maps = {"image": scan.input.name, "slice": scan.slice}, list[Answer]()
        try:
            if isinstance(outcome, UnreadableImageError):
                raise outcome
            source, answer = outcome
            maps += ({**key, **row} for row in self._write_maps(number, scan, source, answer))
        except UnreadableImageError as error:
            answer = failed(self.explainer.card, str(error))
        lists = {"classes": "class", "overlays": "overlay", "maps": "map"}
        joined = {name: ";".join(str(row[cell]) for row in maps) for name, cell in lists.items()}
        verdict = {name: answer[name] for name in ("status", "reason", "prediction")}
        method = self.explainer.method if maps else ""
        return {**key, **verdict, "method": method, **joined}, maps

    def _write_maps(
        self, number: int, scan: Scan, source: ImageSource, answer: Answer
    ) -> Iterator[Answer]:
        card, method = self.explainer.card, self.explainer.method
        names = self.chosen or predicted_classes(card, answer)
        if not names or answer["status"] not in (Status.GRADED, Status.RETAKE):
            return
        frame = frame_of(source, self.max_side)
        for folder in (OVERLAYS, MAPS):
            (self.out / folder).mkdir(exist_ok=True)
        explanations = self.explainer.explain(source, names, frame)
        for place, (name, found) in enumerate(zip(names, explanations, strict=True), 1):
            stem, words = file_stem(number, scan, place, name), captions(card, answer, name, method)
            overlay, raw = f"{OVERLAYS}/{stem}.png", f"{MAPS}/{stem}.npy"
            drawn = draw_overlay(frame.picture, found.shares, words, signed=method in ADDITIVE)
            drawn.save(self.out / overlay, compress_level=3)
            np.save(self.out / raw, found.shares)
            figures = {
                "probability": probability(card, answer, name),
                "score": found.score,
                "reference_score": found.reference_score,
                "total": float(found.shares.sum()),
                "outside": found.outside,
            }
            cells = {column: x if x is None else f"{x:.6g}" for column, x in figures.items()}
            yield {"class": name, **cells, "overlay": overlay, "map": raw}
