"""Measure how `screen` tells copies and second shots from fellow eyes and strangers.

    python benchmarks/clearing.py odir/labels.csv [--split val] [--batch 10000]

The table has `image`, `split`, `patient` and `eye`. No network is run, so photographs that
would be retakes are counted too. Second shots are simulated, by turning and moving the first.
"""

import argparse
import io
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from retinakit.clinical.conditions import CONDITION_BY_ID
from retinakit.clinical.grading import Grade, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.imaging.crop import load_field
from retinakit.screening.result import Result
from retinakit.screening.vessels import HashIndex, VesselPattern
from retinakit.screening.visits import gather_visits
from retinakit.tables.reading import read_table

SIDE = 512
ALTERED_EVERY = 4


def copies_of(path: Path) -> list[VesselPattern]:
    """Re-saved, reduced, put on white and brightened."""
    photo = Image.open(path).convert("RGB")
    photo.thumbnail((900, 900))
    patterns = []
    for copy, quality in (
        (photo, 50),
        (photo.resize((224, 224)), 80),
        (ImageOps.expand(photo, (90, 20, 10, 60), "white"), 85),
        (ImageEnhance.Brightness(photo).enhance(1.25), 85),
    ):
        copy.save(saved := io.BytesIO(), "JPEG", quality=quality)
        patterns.append(VesselPattern.of(load_field(saved.getvalue(), SIDE).square))
    return patterns


def second_shot(square: np.ndarray, rng: np.random.Generator) -> VesselPattern:
    """Turned by up to 6 degrees and moved by up to a tenth, within the same aperture."""
    shift = tuple(rng.uniform(-SIDE / 10, SIDE / 10, 2))
    moved = np.asarray(Image.fromarray(square).rotate(rng.uniform(-6, 6), translate=shift))
    noisy = (moved + rng.normal(0, 3, moved.shape)).clip(0, 255).astype(np.uint8)
    return VesselPattern.of(noisy * (square.any(axis=2) & moved.any(axis=2))[..., None])


def is_found(copy: VesselPattern, original: VesselPattern) -> bool:
    """As `screen` looks for a picture among other patients'."""
    return bool(list(HashIndex([original.hash]).near(copy.hash))) and original.same_picture(copy)


def time_batch(count: int, rng: np.random.Generator) -> None:
    """Gather `count` results with random patterns, which are as far apart as strangers'."""
    healthy, size = Grade(Status.GRADED, (CONDITION_BY_ID["0.0"],)), 32 + 1024
    identities = (Identity(str(n // 2), list(Eye)[n % 2]) for n in range(count))
    results = [Result("", x, healthy, vessels=VesselPattern(rng.bytes(size))) for x in identities]
    start = time.process_time()
    gather_visits(results)
    print(
        f"Gathering {count:,} results: {1000 * (time.process_time() - start) / count:.2f} ms each"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--batch", type=int, default=10_000)
    args, rng = parser.parse_args(), np.random.default_rng(0)
    rows = read_table(args.table).query("split == @args.split")
    patterns, copies, shots, seconds = [], [], [], 0.0
    for number, name in enumerate(rows["image"]):
        square = load_field(path := args.table.parent / name, SIDE).square
        start = time.process_time()
        patterns.append(own := VesselPattern.of(square))
        seconds += time.process_time() - start
        if number % ALTERED_EVERY == 0:
            copies += [is_found(copy, own) for copy in copies_of(path)]
            shots.append(own.same_retina(second_shot(square, rng)))

    patients, index = list(rows["patient"]), HashIndex([each.hash for each in patterns])
    pairs = [(a, b) for a, b in combinations(range(len(rows)), 2) if patients[a] == patients[b]]
    fellows = sum(patterns[a].same_retina(patterns[b]) for a, b in pairs)
    strangers = [
        (rows["image"].iloc[a], rows["image"].iloc[b])
        for a, own in enumerate(patterns)
        for b in index.near(own.hash)
        if a < b and patients[a] != patients[b] and own.same_picture(patterns[b])
    ]
    print(f"Copies found: {sum(copies)} of {len(copies)}")
    print(f"Simulated second shots found: {sum(shots)} of {len(shots)}")
    print(f"Fellow eyes taken for one eye: {fellows} of {len(pairs)} pairs")
    print(f"Strangers taken for copies, among {len(rows):,} photographs: {strangers}")
    print(f"A pattern: {1000 * seconds / len(rows):.2f} ms")
    time_batch(args.batch, rng)


if __name__ == "__main__":
    main()
