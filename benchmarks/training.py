"""The default recipe on four public tasks: test figures with intervals, and the time taken.

    python benchmarks/training.py DATA --out runs/training [--only jsiec] [--backbone B]

DATA has one folder a data set, each with a labels.csv that gives the split. Finished runs are
reported again without training. Run it on an idle machine, with the weights already downloaded.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import retinakit
from retinakit.datasets.dataset import Dataset, read_dataset
from retinakit.models.card import Card
from retinakit.parallel import core_count

# The label column, the kind of target, and the figures to show.
TASKS = {
    "jsiec": ("class_id", "multiclass", ("accuracy", "auroc")),
    "idrid": ("retinopathy_grade", "ordinal", ("auroc",)),
    "mexico_oct": ("dme", "binary", ("auroc",)),
    "odir": ("age", "regression", ("mae",)),
}


def rehearsal(dataset: Dataset, rows: int) -> Dataset:
    """A few training rows, split afresh, so that trying things out never touches a test row."""
    training = np.flatnonzero(dataset.table["split"] == "train")
    few = dataset.take(np.sort(np.random.default_rng(0).permutation(training)[:rows]))
    return replace(few, table=few.table.drop(columns="split"))


def measure(name: str, options: argparse.Namespace) -> dict:
    out = options.out / f"{name}-{Path(options.backbone or 'default').name}"
    if (record := out / "benchmark.json").exists():
        return json.loads(record.read_text())
    if (out / "work").exists():
        raise SystemExit(f"Delete {out}: a resumed run's time would be too short.")
    label, task, metrics = TASKS[name]
    start = time.perf_counter()
    dataset = read_dataset(options.data / name / "labels.csv", labels=[label], task=task)
    if options.rehearse:
        dataset = rehearsal(dataset, options.rehearse)
    model = retinakit.train(dataset, out=out, backbone=options.backbone, minutes=options.minutes)
    seconds = time.perf_counter() - start
    card, overall = (
        Card.read(model),
        json.loads((out / "metrics.json").read_text())["overall"],
    )
    kept = pd.read_csv(out / "history.csv").query("kept").iloc[0]
    val, test = (len(pd.read_csv(out / x)) for x in ("validation.csv", "predictions.csv"))
    result = {
        "data": name,
        "figures": {metric: overall[metric] for metric in metrics},
        "kept": f"{kept['backbone']}, {kept['stage']}",
        "size": card.graphs["encoder"].preprocessing.size,
        "encoder_saw_training_rows": name in card.training_data,
        "rows": {"train": list(card.training_data.values())[-1].images, "val": val, "test": test},
        "seconds": seconds,
        "cores": core_count(),
    }
    record.write_text(json.dumps(result, indent=1))
    return result


def shown(name: str, figure: dict) -> str:
    value, low, high = (
        "undefined" if figure[key] is None else f"{figure[key]:.3f}"
        for key in ("value", "low", "high")
    )
    return f"{name} {value} ({low} to {high})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--backbone", help="such as convnext_tiny.fb_in22k, which saw no retina")
    parser.add_argument("--minutes", type=float, help="the time budget, in place of the recipe's")
    parser.add_argument("--rehearse", type=int, metavar="ROWS", help="on so many training rows")
    options = parser.parse_args()
    results = [measure(name, options) for name in options.only]
    print("| Test rows | Figures (95% interval) | Kept | Encoder saw its training rows | Minutes |")
    print("|---|---|---|---|---|")
    for x in results:
        figures = "; ".join(shown(*pair) for pair in x["figures"].items())
        seen = "yes" if x["encoder_saw_training_rows"] else "no"
        kept = f"{x['kept']}, {x['size']} px"
        print(f"| {x['data']} | {figures} | {kept} | {seen} | {x['seconds'] / 60:.1f} |")


if __name__ == "__main__":
    main()
