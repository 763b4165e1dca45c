"""The ICC of each measure: with the experts' masks, or with a rotated and re-saved copy.

python benchmarks/measuring_agreement.py DATA experts [--split test]
python benchmarks/measuring_agreement.py DATA copies [--split val] [--each 15]

DATA is laid out as for training the measuring model. Each source's mean is taken off first, since
differences between cameras would flatter the ICC, and lengths are freed of the file's size. The
experts of DRIVE and LES-AV drew no disc, so both sides use the model's to place the zones.
"""

import argparse
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import retinakit
from retinakit.imaging.decode import decode
from retinakit.measuring import columns
from retinakit.measuring.geometry import TREES, measure_retina
from retinakit.measuring.measurer import Measurement, Measurer

Pairs = Iterator[tuple[str, dict[str, float], dict[str, float]]]
"""A photograph's source, its reference cells and the cells compared with them."""

DEGREES, JPEG_QUALITY = 10, 85
SOURCES = ("jsiec", "odir", "idrid", "origa", "drishti")


def at_one_size(photograph: Measurement, *sides: dict[str, float]) -> list[dict[str, float]]:
    """The cells as if the photograph's field were 1,000 pixels wide."""
    scale = 1000 / photograph.segmented.window.width if photograph.segmented else 1
    power = {columns.column(name, "px"): kind.value for name, kind in columns.MEASURES.items()}
    return [{x: cells[x] * scale ** power[x] for x in power if x in cells} for cells in sides]


def with_experts(measurer: Measurer, data: Path, split: str) -> Pairs:
    folder = data / "vessels"
    for row in pd.read_csv(folder / "labels.csv").query("split == @split").dropna().itertuples():
        ours = measurer.measure(folder / row.image)
        if (found := ours.segmented) is None:
            continue
        retina, maps = found.retina, dict(found.retina.maps)
        for tree in TREES:
            mask = decode(folder / getattr(row, f"{tree}_mask")).rgb[..., 0]
            maps[tree] = found.window.cut(mask, len(retina.lit)) / np.float32(255) * retina.lit
        values = measure_retina(replace(retina, maps=maps))
        theirs = columns.in_photograph(values, found.window, len(retina.lit), squashed=False)
        yield row.source, *at_one_size(ours, theirs, ours.cells)


def with_copies(measurer: Measurer, data: Path, split: str, each: int) -> Pairs:
    for source in SOURCES:
        table = pd.read_csv(data / source / "labels.csv")
        rows = table[table["split"] == (split if split in set(table["split"]) else "train")]
        for image in rows["image"].sample(each, random_state=0):
            original = Image.fromarray(decode(data / source / image, min_side=1000).rgb)
            turned = original.rotate(DEGREES, Image.Resampling.BICUBIC, expand=True)
            turned.save(copy := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
            first, second = measurer.measure(original), measurer.measure(copy.getvalue())
            yield source, *at_one_size(first, first.cells, second.cells)


def print_agreement(pairs: Pairs, names: list[str]) -> None:
    sources, *sides = zip(*pairs, strict=True)
    first, second = (pd.DataFrame(side, index=sources, columns=names) for side in sides)
    print(f"{len(sources)} photographs\n")
    print("| Measure | Pairs | ICC (95% interval) | Mean difference |\n|---|---:|---|---:|")
    for name in names:
        both = pd.DataFrame({"label": first[name], "prediction": second[name]}).dropna()
        if len(both) < 3:
            continue
        centred = both.sub(both["label"].groupby(level=0).transform("mean"), axis=0)
        rows = centred.reset_index(drop=True).rename_axis("image").reset_index()
        icc = retinakit.evaluate(rows).metrics["overall"]["icc"]
        value, low, high = (np.float64(icc[key]) for key in ("value", "low", "high"))
        bias = both["prediction"].mean() / both["label"].mean() - 1
        print(f"| `{name}` | {len(both)} | {value:.2f} ({low:.2f} to {high:.2f}) | {bias:+.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("against", choices=("experts", "copies"))
    parser.add_argument("--split")
    parser.add_argument("--each", type=int, default=15)
    given, measurer = parser.parse_args(), Measurer()
    if given.against == "experts":
        pairs = with_experts(measurer, given.data, given.split or "test")
        measures = columns.VESSELS | columns.CALIBRES
    else:
        pairs = with_copies(measurer, given.data, given.split or "val", given.each)
        measures = columns.MEASURES
    print_agreement(pairs, [columns.column(name, "px") for name in measures])


if __name__ == "__main__":
    main()
