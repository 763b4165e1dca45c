"""How far probabilities move between an original and its copies.

python benchmarks/agreement.py DATA [--model M] [--float32 M]

DATA is the folder that use_originals.py wrote. Every fourth validation photograph of JSIEC and
IDRiD is used. A gap is the largest difference in `p_referable` or any of the 39 probabilities.
--float32 names the same model before quantising, which training leaves in work/float32.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image

from retinakit import Screener
from retinakit.parallel import map_in_order
from retinakit.screening.result import Result
from retinakit.tables.reading import read_table

COPIES = {
    "Lossless, full size": (None, "BMP", {}),
    "JPEG 95, full size": (None, "JPEG", {"quality": 95}),
    "Lossless, 1024 px": (1024, "BMP", {}),
    "JPEG 90, 1024 px": (1024, "JPEG", {"quality": 90}),
    "JPEG 90, 512 px": (512, "JPEG", {"quality": 90}),
    "Lossless, 224 px": (224, "BMP", {}),
}


def copies(row: dict[str, str]) -> dict[str, bytes]:
    made = {}
    original = Image.open(row["image"])
    for name, (side, form, options) in COPIES.items():
        image, stream = original.copy(), io.BytesIO()
        if side:
            image.thumbnail((side, side), Image.Resampling.LANCZOS)
        image.save(stream, form, **options)
        made[name] = stream.getvalue()
    return made | {"Lossy WebP, 400 to 768 px": Path(row["reduced_copy"]).read_bytes()}


def chances(result: Result) -> np.ndarray:
    return np.array([result.p_referable, *result.probabilities.values()])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--float32", type=Path)
    args = parser.parse_args()
    screener = Screener(args.model, concurrent=True)
    unrounded = args.float32 and Screener(args.float32, concurrent=True)
    tables = (read_table(args.data / source / "labels.csv") for source in ("jsiec", "idrid"))
    rows = [row for table in tables for row in table.query("split == 'val'").to_dict("records")]

    def compare(row: dict[str, str]) -> dict[str, tuple[float, bool]]:
        original = screener.screen(row["image"])
        results = {name: screener.screen(content) for name, content in copies(row).items()}
        if unrounded:
            results["The original, in float32"] = unrounded.screen(row["image"])
        return {
            name: (
                abs(chances(copy) - chances(original)).max(),
                copy.referable != original.referable,
            )
            for name, copy in results.items()
        }

    compared = list(map_in_order(compare, rows[::4]))
    print(f"| Copy | Median gap | Largest | Within 0.05, of {len(compared)} | Referral changed |")
    for name in compared[0]:
        gaps, flips = np.array([each[name] for each in compared]).T
        print(
            f"| {name} | {np.median(gaps):.3f} | {gaps.max():.3f} | {(gaps <= 0.05).sum()} "
            f"| {flips.sum():.0f} |"
        )


if __name__ == "__main__":
    main()
