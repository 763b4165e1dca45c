"""How well each method's maps find IDRiD's lesions, and how much the model rests on what they mark.

    python benchmarks/explain.py DATA --out runs/explain [--only bundled]

DATA holds `idrid` and `idrid_lesions`. Each timm backbone gets a frozen head for referable
retinopathy on `idrid`, which later runs reuse. `--only bundled` trains nothing.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import retinakit
from retinakit.attribution.choices import DEFAULT_STEPS, TITLES, UnfitMethodError
from retinakit.attribution.explainer import Explainer
from retinakit.attribution.references import blurred
from retinakit.attribution.targets import readout_of
from retinakit.imaging.copies import copy_groups
from retinakit.imaging.decode import decode
from retinakit.imaging.placement import frame_of, placement_of
from retinakit.models.card import BUNDLED, Card
from retinakit.models.runner import Runner

MODELS = {
    "resnet18.a1_in1k": "ResNet-18",
    "vit_small_patch14_dinov2.lvd142m": "DINOv2-S",
    "bundled": "Bundled",
}
LESIONS = [f"{x}_mask" for x in ("microaneurysm", "haemorrhage", "hard_exudate", "soft_exudate")]
BLOCKS = 16
DELETED = (0.05, 0.1, 0.2)
DELETION_BLUR = 0.05


class Masked(NamedTuple):
    path: Path
    masks: list[Path]


def read_masked(folder: Path, split: str) -> list[Masked]:
    rows = pd.read_csv(folder / "labels.csv").query("split == @split")
    return [
        Masked(folder / row["image"], [folder / name for name in row[LESIONS].dropna()])
        for _, row in rows.iterrows()
    ]


def frozen_model(backbone: str, data: Path, out: Path) -> Path:
    if not (out / backbone / "model").exists():
        out.mkdir(parents=True, exist_ok=True)
        rows = pd.read_csv(data / "idrid" / "labels.csv")
        rows["label"] = np.where(rows["retinopathy_grade"] >= 2, "referable", "other")
        rows["image"] = [(data / "idrid" / name).resolve() for name in rows["image"]]
        rows[["image", "split", "group", "label"]].to_csv(table := out / "labels.csv", index=False)
        options = {"backbone": backbone, "recipe": "frozen", "cache": out / "cache"}
        retinakit.train(table, out=out / backbone, **options)
    return out / backbone / "model"


def overlap(data: Path, cases: list[Masked]) -> str:
    rows = pd.read_csv(data / "idrid" / "labels.csv")
    files = [data / "idrid" / name for name in rows.get("reduced_copy", rows["image"])]
    groups = copy_groups([*files, *(case.path for case in cases)])
    counts = (
        f"{np.isin(groups[len(files) :], groups[part.index]).sum()} in {split}"
        for split, part in rows.groupby("split")
    )
    return f"Of the {len(cases)} scored photographs, idrid has a copy of {', '.join(counts)}."


class Judge:
    """Scores maps of one photograph. Deletion runs the model's graph, as `predict` does."""

    def __init__(self, case: Masked, card: Card, run: Runner, name: str) -> None:
        self.how, self.run = card.graphs["encoder"].preprocessing, run
        self.readout = readout_of(card, name).numpy()
        self.frame = frame_of(case.path, 1024)
        self.placement = placement_of(case.path, self.how, self.frame)
        self.field = self.placement.on_picture(np.ones((self.how.side,) * 2, np.float32)) > 0
        self.lesions = np.any([decode(file).rgb.any(axis=-1) for file in case.masks], axis=0)
        self.square = self.how.square(case.path)
        self.erased = blurred(self.square, self.how, DELETION_BLUR)
        self.whole = self.score(self.square)

    def score(self, square: np.ndarray) -> float:
        return float(self.run(self.how.inputs(square)[0]).logits @ self.readout)

    def aupr(self, shares: np.ndarray) -> float:
        return average_precision_score(self.lesions[self.field], shares[self.field])

    def drop(self, shares: np.ndarray) -> float:
        """The mean fall in score as the field's most marked blocks are blurred away."""
        on_square = self.placement.rows.T @ shares @ self.placement.columns
        band = np.arange(self.how.side) * BLOCKS // self.how.side
        block, seen = BLOCKS * band[:, None] + band, self.placement.seen
        area = np.bincount(block[seen], minlength=BLOCKS**2)
        means = np.bincount(block[seen], on_square[seen], BLOCKS**2) / area.clip(min=1)
        ranked = [n for n in np.argsort(-means) if area[n] > area.max() / 2]
        gone = (np.isin(block, ranked[: round(share * len(ranked))]) for share in DELETED)
        scores = [self.score(np.where(x[..., None], self.erased, self.square)) for x in gone]
        return self.whole - np.mean(scores)

    def blind_maps(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        y, x = np.indices(self.field.shape)
        distance = np.hypot(y - y[self.field].mean(), x - x[self.field].mean())
        return {"Centre-weighted": -distance, "Random": rng.random(self.field.shape)}


def measure(
    title: str, folder: Path, cases: list[Masked], options: argparse.Namespace
) -> Iterator[str]:
    card, rng = Card.read(folder), np.random.default_rng(0)
    name = "1" if card.is_screener else "referable"
    run = Runner(folder, card.graphs["encoder"], concurrent=False)
    explainers = {}
    for method in options.methods:
        with suppress(UnfitMethodError):
            explainers[TITLES[method]] = Explainer(folder, method, steps=options.steps)
    figures = defaultdict(lambda: defaultdict(list))
    for case in cases:
        judge, maps = Judge(case, card, run, name), {}
        for label, explainer in explainers.items():
            start = time.process_time()
            [found] = explainer.explain(case.path, [name], judge.frame)
            figures[label]["seconds"].append(time.process_time() - start)
            maps[label] = found.shares
            if found.reference_score is not None:
                gained = found.score - found.reference_score
                figures[label]["gap"].append(abs(found.shares.sum() / gained - 1))
        for label, shares in (maps | judge.blind_maps(rng)).items():
            figures[label]["aupr"].append(judge.aupr(shares))
            figures[label]["drop"].append(judge.drop(shares))
    for label, x in figures.items():
        gap = f"{np.median(x['gap']):.1%}" if x["gap"] else ""
        seconds = f"{np.median(x['seconds']):.1f}" if x["seconds"] else ""
        cells = [title, label, interval(x["aupr"], 3), interval(x["drop"], 2), gap, seconds]
        yield f"| {' | '.join(cells)} |"


def interval(values: list[float], digits: int) -> str:
    means = np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return f"{np.mean(values):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/explain"))
    parser.add_argument("--only", nargs="+", default=list(MODELS), help="bundled, or backbones")
    parser.add_argument("--methods", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--steps", type=int, default=DEFAULT_STEPS, help="of expected gradients")
    parser.add_argument("--split", choices=("train", "val", "test"), default="val")
    parser.add_argument("--photographs", type=int, help="only the first so many")
    parser.add_argument("--overlap", action="store_true", help="look for them among idrid's rows")
    options = parser.parse_args()
    cases = read_masked(options.data / "idrid_lesions", options.split)
    cases = cases[: options.photographs]
    folders = {
        name: BUNDLED if name == "bundled" else frozen_model(name, options.data, options.out)
        for name in options.only
    }
    if options.overlap:
        print(overlap(options.data, cases))
    print("| Model | Map | Pixel AUPR | Fall in score | Gap in the sum | Seconds |")
    print("|---|---|---|---|---|---|")
    for name, folder in folders.items():
        rows = measure(MODELS.get(name, name), folder, cases, options)
        print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
