"""Time and memory of the search for copies among 100,000 fingerprints.

python benchmarks/audit_scale.py ../shared/data [--images N]

No such set is at hand. Real pictures and their copies are hidden among made-up fingerprints, whose
descriptors have the real ones' mean and covariance. Decoding is not part of the figure.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from audit_copies import KINDS, development_rows, write_copy

from retinakit.imaging.copies import fingerprint_of, matching_pairs
from retinakit.imaging.copies.fingerprint import Fingerprint

PLANTED = 300


def made_up(real: list[Fingerprint], count: int, rng: np.random.Generator):
    descriptors = np.concatenate([each.descriptors for each in real])
    mean, spread = descriptors.mean(axis=0), np.linalg.cholesky(np.cov(descriptors.T))
    for number in range(count):
        model = real[number % len(real)]
        drawn = mean + rng.standard_normal(model.descriptors.shape) @ spread.T
        drawn *= 127 / np.linalg.norm(drawn, axis=1, keepdims=True)
        pattern = np.roll(model.pattern, rng.integers(20, 60, 2), axis=(0, 1))
        yield Fingerprint(model.corners.copy(), drawn.astype(np.int8), pattern, rng.bytes(32))


def found_share(prints: list[Fingerprint]) -> float:
    pairs = {(pair.first, pair.second) for pair in matching_pairs(prints)}
    return np.mean([(place, place + PLANTED) in pairs for place in range(PLANTED)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    rows = development_rows(arguments.data / "odir").drop_duplicates("patient")
    paths = list(rows["path"].sample(PLANTED, random_state=0))
    with tempfile.TemporaryDirectory() as folder:
        for place, kind in enumerate(np.resize(KINDS, PLANTED)):
            paths.append(write_copy(paths[place], kind, Path(folder, f"{place}.jpg"), rng))
        real = [fingerprint_of(path) for path in paths]
    print(f"alone: {found_share(real):.1%} of {PLANTED} copies found", flush=True)

    prints = [*real, *made_up(real, arguments.images - len(real), rng)]
    start = time.process_time()
    print(f"among {len(prints)}: {found_share(prints):.1%} found")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.process_time() - start:.0f} s CPU, peak memory {peak:.2f} GiB")


if __name__ == "__main__":
    main()
