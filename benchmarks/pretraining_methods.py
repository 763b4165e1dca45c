"""Does each method lower its loss on real photographs, without collapsing?

    python benchmarks/pretraining_methods.py jsiec/labels.csv --out runs/methods

Short runs from ImageNet weights, on the table's training rows: 64 px, small heads, mild views.
"""

import argparse
import json
import math
import time
from pathlib import Path

import pandas as pd

from retinakit.training.pretraining.recipe import read_pretraining_recipe
from retinakit.workflows.pretrain.run import PretrainingRequest, carry_out

VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
# At this size, a hundred steps are too few to match the papers' small and wildly coloured crops.
MILD = {"area": [0.5, 1], "small_area": [0.2, 0.5], "jitter": [0.2, 0.2, 0.2, 0.02], "grey": 0}
PAIRS = {"hidden": 512, "views": MILD}
PROTOTYPES = {"hidden": 512, "outputs": 256, "views": MILD | {"small": 2}}
RUNS = {
    "mae": {"backbone": VIT, "epochs": 8},
    "simclr": {"backbone": "resnet18.a1_in1k", "epochs": 4, **PAIRS},
    # With no queue, a batch can fill only as many prototypes as it has images.
    "swav": {"backbone": "resnet18.a1_in1k", "epochs": 8, **PROTOTYPES, "outputs": 32},
    "dino": {"backbone": VIT, "epochs": 4, **PROTOTYPES},
    "moco": {"backbone": VIT, "epochs": 4, **PAIRS},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=RUNS, default=list(RUNS))
    options = parser.parse_args()
    print("| Method | Steps | Loss | If collapsed | Effective rank | Spread | Neighbours | CPU s |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    for method in options.methods:
        settings = {"method": method, "size": 64, "batch": 32, **RUNS[method]}
        out, start = options.out / method, time.process_time()
        request = PretrainingRequest([options.data], out, cache=options.out, say=lambda _: None)
        carry_out(request, read_pretraining_recipe(settings))
        history = pd.read_csv(out / "history.csv")
        losses, checks = history["loss"].dropna(), history.dropna(subset="effective_rank")
        tenth, (first, last) = math.ceil(len(losses) / 10), (checks.iloc[0], checks.iloc[-1])
        collapsed = json.loads((out / "backbone.json").read_bytes())["figures"]["collapsed_loss"]
        cells = [
            method,
            len(losses),
            f"{losses.head(tenth).mean():.3f} to {losses.tail(tenth).mean():.3f}",
            f"{collapsed:.3f}" if collapsed else "",
            f"{first.effective_rank:.0f} to {last.effective_rank:.0f}",
            f"{first.spread:.2f} to {last.spread:.2f}",
            f"{first.neighbour_accuracy:.3f} to {last.neighbour_accuracy:.3f}",
            round(time.process_time() - start),
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
