"""How many pictures that are no colour fundus photograph get `not_fundus`.

python benchmarks/not_fundus.py DATA [FOLDER...] [--model M]

DATA is laid out as for training the screener. Its validation rows give OCT scans, and photographs
to recolour. Each FOLDER holds other pictures; they are also tried through a round, reddish
aperture, which is how a fundus camera would show them.
"""

import argparse
import itertools
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from retinakit import Screener
from retinakit.imaging.crop import resized
from retinakit.imaging.decode import decode
from retinakit.imaging.field import through_aperture
from retinakit.parallel import map_in_order
from retinakit.tables.reading import read_table


def validation(data: Path, source: str, count: int) -> list[np.ndarray]:
    images = read_table(data / source / "labels.csv").query("split == 'val'")["image"]
    return [decode(data / source / name).rgb for name in images[:: len(images) // count][:count]]


def document(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    paper = np.array([255, rng.integers(190, 256), rng.integers(150, 256)]) * rng.uniform(0.7, 1)
    page = Image.new("RGB", (700, 900), tuple(paper.astype(int)))
    lines = (
        "".join(rng.choice(list("retina clinic 0123 "), 70)) for _ in range(rng.integers(5, 40))
    )
    ImageDraw.Draw(page).text((40, 40), "\n".join(lines), "black", font_size=rng.integers(12, 24))
    return np.asarray(page)


def as_through_a_camera(rgb: np.ndarray) -> np.ndarray:
    return through_aperture((resized(rgb, 512) * [1, 0.65, 0.4] + 8).clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    scans, eyes = validation(args.data, "mexico_oct", 30), validation(args.data, "odir", 10)
    orders = list(itertools.permutations(range(3)))[1:]
    kinds = {
        "OCT, grey": scans,
        "OCT, false colour": [cv2.applyColorMap(x, cv2.COLORMAP_HOT)[..., ::-1] for x in scans],
        "Documents": [document(seed) for seed in range(30)],
        "Fundus, channels swapped": [eye[..., order] for eye in eyes for order in orders],
        "Fundus, inverted": [255 - eye for eye in eyes],
    }
    for folder in args.folders:
        kinds[folder.name] = pictures = [decode(path).rgb for path in sorted(folder.iterdir())]
        kinds[f"{folder.name}, round and reddish"] = list(map(as_through_a_camera, pictures))
    screener = Screener(args.model, concurrent=True)
    print("| Pictures | Number | `not_fundus` | Called healthy |")
    for name, pictures in kinds.items():
        results = list(map_in_order(screener.screen, map(np.ascontiguousarray, pictures)))
        refused = Counter(result.status for result in results)["not_fundus"]
        healthy = sum(result.referable is False for result in results)
        print(f"| {name} | {len(results)} | {refused} | {healthy} |", flush=True)


if __name__ == "__main__":
    main()
