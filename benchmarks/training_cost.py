"""What RETFound's 50 epochs would cost on this machine, against the runs of training.py.

    python benchmarks/training_cost.py runs/training

Steps of the `retfound` recipe are timed on ViT-L/16 with random weights, which cost the same as
real ones, and multiplied out. Decoding, augmentation and testing are left out, in its favour.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from retinakit.training.backbones.catalogue import find_backbone
from retinakit.training.devices import mixed_precision
from retinakit.training.features import batch_features
from retinakit.training.loop import fit
from retinakit.training.memory import reusing_memory
from retinakit.training.optimizer import build_optimizer
from retinakit.training.recipe import read_recipe

RECIPE = read_recipe("retfound")
STAGE, SIZE = RECIPE.stages[0], RECIPE.images.sizes[0]


@reusing_memory()
def timed(backbone: str, steps: int) -> tuple[float, float]:
    """Seconds for the quickest training step, and for validating one image."""
    network = find_backbone(backbone, pretrained=False).network(5, SIZE, drop_path=STAGE.drop_path)
    pixels = 255 * torch.rand(STAGE.batch, SIZE, SIZE, 3)
    batch = {"pixels": pixels, "labels": torch.arange(STAGE.batch) % 5}

    def loss_of(model: torch.nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        with mixed_precision():
            return torch.nn.functional.cross_entropy(model(batch["pixels"]), batch["labels"])

    with tempfile.TemporaryDirectory() as folder:
        training = fit(
            network,
            build_optimizer(network, STAGE),
            batch_at=lambda _: batch,
            loss_of=loss_of,
            rate_at=lambda _: 1.0,
            steps=steps,
            checkpoint=Path(folder, "checkpoint.pt"),
            seed=0,
            clip=STAGE.clip,
        )
        times = [time.perf_counter()]
        for _ in range(steps):
            next(training)
            times.append(time.perf_counter())
    start = time.perf_counter()
    batch_features(network, list(pixels.numpy()[:, None]))
    return float(np.diff(times).min()), (time.perf_counter() - start) / STAGE.batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the --out of training.py")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--backbone", default="retfound", help="a small one, to rehearse")
    options = parser.parse_args()
    step, check = timed(options.backbone, options.steps)
    print(f"{options.backbone}: {step:.2f} s a step, {check:.3f} s a validation image")
    print("| Run | Ours, minutes | 50 epochs, hours (extrapolated) | Ratio |\n|---|---|---|---|")
    for record in sorted(options.runs.glob("*/benchmark.json")):
        run = json.loads(record.read_text())
        steps = run["rows"]["train"] // STAGE.batch
        theirs, ours = STAGE.epochs * (steps * step + run["rows"]["val"] * check), run["seconds"]
        name = record.parent.name
        print(f"| {name} | {ours / 60:.1f} | {theirs / 3600:.1f} | {theirs / ours:.0f} |")


if __name__ == "__main__":
    main()
