"""How well the measuring model's masks agree with the experts', on rows that it did not train on.

python benchmarks/segmentation.py DATA [--model M]

DATA is laid out as for `retinakit train --recipe measuring`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.datasets.segmentation import MaskedImage, MaskSource, read_masked
from retinakit.measuring.disc import Shape
from retinakit.models.card import MEASURING
from retinakit.stats.overlap import mean_of
from retinakit.stats.resampling import Bootstrap
from retinakit.workflows.segmentation.drawing import MaskPredictor
from retinakit.workflows.segmentation.scoring import MaskEvaluation, score_levels

HEALTHY_EYES = 40


def rows_of(
    predictor: MaskPredictor, data: Path, name: str, query: str
) -> Iterator[tuple[pd.Series, MaskedImage]]:
    source = MaskSource.model_validate(predictor.card.recipe["sources"][name])
    dataset, rows = read_masked(data / name / "labels.csv", source)
    for key, cells in dataset.table.assign(cluster=dataset.groups).query(query).iterrows():
        yield cells, rows[key]


def overlap(predictor: MaskPredictor, data: Path, name: str, query: str) -> None:
    scores = []
    for cells, row in rows_of(predictor, data, name, query):
        levels = predictor(row.path).levels
        scored = score_levels(cells["image"], row, levels, predictor.card.classes)
        cameras = [cells["source"]] if "source" in cells else []
        scores += [each.within(cells["cluster"], *cameras) for each in scored]
    print(f"{name}, {query}: {MaskEvaluation(scores, Bootstrap())}", flush=True)


def cup_ratios(predictor: MaskPredictor, data: Path) -> None:
    def height(levels: np.ndarray | None) -> float:
        shape = None if levels is None else Shape.largest_in(levels / np.float32(255))
        return np.nan if shape is None else np.ptp(shape.outline[:, 1])

    pairs = []
    for _, row in rows_of(predictor, data, "origa", "split == 'val'"):
        levels = predictor(row.path).levels
        pairs.append((height(levels.get("cup")) / height(levels.get("disc")), row.cup_ratio))
    found, true = np.transpose(pairs)
    print(f"origa, val: {np.isfinite(found).sum()} of {len(true)} have a vertical cup ratio")
    for name, guess in (("model", found), ("the median for every eye", np.median(true))):
        error = mean_of(abs(guess - true), np.arange(len(true)), Bootstrap())
        print(f"mean error, {name}: {error}", flush=True)


def false_lesions(predictor: MaskPredictor, data: Path) -> None:
    rows = list(rows_of(predictor, data, "odir", "split == 'test' and keywords == 'normal fundus'"))
    marked = [
        {name: levels.max() > 127 for name, levels in predictor(row.path).levels.items()}
        for _, row in rows[:: len(rows) // HEALTHY_EYES][:HEALTHY_EYES]
    ]
    counts = pd.DataFrame(marked)[["red_lesion", "bright_lesion", "exudate"]].sum().to_dict()
    print(f"odir, test: of {len(marked)} normal eyes, those with any lesion marked: {counts}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, default=MEASURING)
    arguments = parser.parse_args()
    predictor, data = MaskPredictor(arguments.model), arguments.data
    overlap(predictor, data, "vessels", "split == 'test'")
    overlap(predictor, data, "vessels", "source == 'stare'")
    for name in ("drishti", "drions", "idrid_lesions"):
        overlap(predictor, data, name, "split == 'test'")
    cup_ratios(predictor, data)
    false_lesions(predictor, data)


if __name__ == "__main__":
    main()
