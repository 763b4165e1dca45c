"""How far `p_referable` moves between a photograph and its copies.

python benchmarks/agreement.py DATA [--model M] [--split val]

DATA is laid out as for training the screener. Forty photographs each of JSIEC, IDRiD and ODIR are
used.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from retinakit import Screener
from retinakit.parallel import map_in_order
from retinakit.tables.reading import read_table

EACH = 40


def saved(image: Image.Image, form: str, **options: int) -> bytes:
    image.save(stream := io.BytesIO(), form, **options)
    return stream.getvalue()


def within(image: Image.Image, side: int) -> Image.Image:
    fits = max(image.size) <= side
    return image if fits else ImageOps.contain(image, (side, side), Image.Resampling.LANCZOS)


COPIES = {
    "Lossless": lambda x: saved(x, "BMP"),
    "JPEG, quality 85": lambda x: saved(x, "JPEG", quality=85),
    "WebP, quality 90, at most 1024 px": lambda x: saved(within(x, 1024), "WEBP", quality=90),
    "White border": lambda x: ImageOps.expand(x, x.width // 12, "white"),
    "Off centre": lambda x: ImageOps.expand(x, (x.width // 3, x.height // 7, 0, 0), "black"),
    "Reduced to 224 px": lambda x: within(x, 224),
}


def photographs(data: Path, split: str) -> list[Path]:
    found = []
    for source in ("jsiec", "idrid", "odir"):
        table = read_table(data / source / "labels.csv")
        images = table["image"][table["split"] == split]
        found += [data / source / name for name in images[:: len(images) // EACH][:EACH]]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", default="val")
    args = parser.parse_args()
    screener = Screener(args.model, concurrent=True)

    def compare(path: Path) -> list[tuple[float, bool]]:
        original, image = screener.screen(path), Image.open(path).convert("RGB")
        copies = (screener.screen(make(image)) for make in COPIES.values())
        # A refused picture has no probability, and counts as referred.
        return [
            (
                abs((x.p_referable or 1) - (original.p_referable or 1)),
                x.referable != original.referable,
            )
            for x in copies
        ]

    compared = np.array(list(map_in_order(compare, photographs(args.data, args.split))))
    print(f"| Copy | Median change | Largest | Within 0.1, of {len(compared)} | Verdict changed |")
    for name, (gaps, changed) in zip(COPIES, compared.transpose(1, 2, 0), strict=True):
        cells = f"{np.median(gaps):.3f} | {gaps.max():.3f} | {(gaps <= 0.1).sum()}"
        print(f"| {name} | {cells} | {changed.sum():.0f} |")


if __name__ == "__main__":
    main()
