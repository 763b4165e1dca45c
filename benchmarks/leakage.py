"""How far augmented copies inflate accuracy, under four ways of splitting.

python benchmarks/leakage.py ../shared/data

Each JSIEC train and val photograph gets three altered copies. A logistic regression on frozen
ResNet-18 features is cross-validated in five folds; only the groups that folds keep whole differ.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from audit_copies import KINDS, development_rows, write_copy
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from retinakit.datasets.splits import stratified_parts
from retinakit.imaging.copies import copy_groups
from retinakit.imaging.crop import load_field

COPIES, FOLDS, SIZE = 3, 5, 160


@torch.inference_mode()
def features(paths: list[Path]) -> np.ndarray:
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, spread = (np.float32(network.pretrained_cfg[name]) for name in ("mean", "std"))
    batches = []
    for start in range(0, len(paths), 16):
        squares = np.stack([load_field(path, SIZE).square for path in paths[start : start + 16]])
        pixels = (squares / np.float32(255) - mean) / spread
        batches.append(network(torch.from_numpy(pixels).permute(0, 3, 1, 2)).numpy())
    return np.concatenate(batches)


def interval(values: np.ndarray, sources: np.ndarray) -> str:
    """The mean in per cent, with a 95% interval from resampling the original photographs."""
    sums, counts = np.bincount(sources, values), np.bincount(sources)
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = np.percentile(
        100 * sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5]
    )
    return f"{100 * values.mean():.1f} ({low:.1f} to {high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    rows = development_rows(parser.parse_args().data / "jsiec")
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    labels = np.repeat(rows["class_id"].factorize()[0], COPIES + 1)
    sources = np.repeat(rows["group"].factorize()[0], COPIES + 1)
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for original in rows["path"]:
            paths.append(original)
            for kind in rng.choice(KINDS, COPIES, replace=False):
                paths.append(write_copy(original, kind, Path(folder, f"{len(paths)}.jpg"), rng))
        groupings = {
            "true originals": sources,
            "none": np.arange(len(paths)),
            "pHash": copy_groups(paths, method="phash"),
            "audit": copy_groups(paths),
        }
        vectors = features(paths)

    print(f"{len(rows)} photographs, {len(paths)} images")
    print("groups | count | largest | with a copy in training, % | accuracy, % | inflation, points")
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300, tol=1e-3))
    strata, honest = labels[:, None] == np.unique(labels), None
    for name, groups in groupings.items():
        folds = stratified_parts(strata, groups, [1 / FOLDS] * FOLDS, seed=0)
        predicted = cross_val_predict(model, vectors, labels, cv=PredefinedSplit(folds))
        correct = (predicted == labels).astype(float)
        honest = correct if honest is None else honest
        leaked = np.mean([len(set(folds[sources == source])) > 1 for source in sources])
        print(
            f"{name} | {len(set(groups))} | {np.bincount(groups).max()} | {100 * leaked:.1f} | "
            f"{interval(correct, sources)} | {interval(correct - honest, sources)}"
        )


if __name__ == "__main__":
    main()
