"""Recall and false merges of the audit's two methods, on real images with altered copies.

python benchmarks/audit.py ../shared/data [--part tuning]

A quarter of the patients are for choosing settings; the others are for reporting.
"""

import argparse
import tempfile
import time
import zlib
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from audit_copies import KINDS, development_rows, write_copy
from scipy.stats import binomtest

from retinakit.imaging.copies import find_copies

# Folders, and how many of their pictures get a copy.
COLLECTIONS = {
    "fundus": (("jsiec", "odir", "rfmid", "rfmid2", "idrid"), 1500),
    "OCT": (("mexico_oct",), 500),
}


def originals(data: Path, sources, part: str) -> pd.DataFrame:
    tables = []
    for source in sources:
        rows = development_rows(data / source)
        person = source + rows["patient" if "patient" in rows else "group"]
        tables.append(pd.DataFrame({"path": rows["path"], "person": person}))
    table = pd.concat(tables, ignore_index=True)
    tuning = table["person"].map(lambda person: zlib.crc32(person.encode()) % 4 == 0)
    return table[tuning == (part == "tuning")].reset_index(drop=True)


def share(hits) -> str:
    count, total = int(np.sum(hits)), len(hits)
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count}/{total} = {count / total:.1%} ({low:.1%} to {high:.1%})"


def measure(table: pd.DataFrame, copied: int, folder: Path, show: bool) -> None:
    rng = np.random.default_rng(1)
    parents = rng.permutation(len(table))[:copied]
    kinds = np.resize(KINDS, len(parents))
    paths = list(table["path"])
    for parent, kind in zip(parents, kinds, strict=True):
        paths.append(write_copy(paths[parent], kind, folder / f"{parent}.jpg", rng))
    for method in ("pattern", "phash"):
        start = time.process_time()
        copies = find_copies(paths, method=method)
        print(
            f"  {method}: {1000 * (time.process_time() - start) / len(paths):.0f} ms CPU an image"
        )
        found = copies.groups[len(table) :] == copies.groups[parents]
        for kind in KINDS:
            print(f"    {kind}: {share(found[kinds == kind])}")
        print(f"    all copies: {share(found)}")
        groups = copies.groups[: len(table)]
        merged = table["person"].groupby(groups).transform("nunique") > 1
        print(f"    originals grouped with another patient's: {share(merged)}")
        print(f"    largest group: {np.bincount(groups).max()} originals")
        if show and method == "pattern":
            person = np.concatenate([table["person"], table["person"][parents]])
            for pair in copies.pairs:
                if person[pair.first] != person[pair.second]:
                    print("   ", paths[pair.first], paths[pair.second], f"{pair.similarity:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--only", choices=COLLECTIONS)
    parser.add_argument("--show-merges", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for name in [arguments.only] if arguments.only else COLLECTIONS:
        sources, copied = COLLECTIONS[name]
        table = originals(arguments.data, sources, arguments.part)
        print(f"{name}: {len(table)} originals")
        with tempfile.TemporaryDirectory() as folder:
            measure(table, copied, Path(folder), arguments.show_merges)


if __name__ == "__main__":
    main()
