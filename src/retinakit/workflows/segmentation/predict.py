"""`predict` with a segmentation model: a row for each picture, and its masks as PNG files."""

import json
from pathlib import Path

from retinakit.predictions.masks import packed, unpacked, write_masks
from retinakit.runs.job import BatchItem, ItemResult, Work
from retinakit.workflows.segmentation.drawing import MaskPredictor, drawn_cells

_CELLS = "cells.json"


def mask_work(folder: Path, *, concurrent: bool) -> Work:
    """The work of a batch that draws masks."""
    predictor = MaskPredictor(folder, concurrent=concurrent)

    def run(task: BatchItem) -> ItemResult:
        drawing = predictor(task.source)
        cells = drawn_cells(predictor.card, drawing.status, drawing.reason)
        return ItemResult(packed({_CELLS: json.dumps(cells).encode(), **drawing.files()}))

    return Work(run, f"model {predictor.card.fingerprint}")


def written_masks(content: bytes, image: str, out: Path) -> dict[str, object]:
    """Write one result's masks under `out`, and return its cells."""
    files = unpacked(content)
    return {**json.loads(files.pop(_CELLS)), **write_masks(out, image, files)}
