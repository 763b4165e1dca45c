"""What becomes of a healthy eye when its macula or its disc is hidden.

python benchmarks/visibility.py DATA [--model M]

DATA is laid out as for training the screener. The photographs are IDRiD's validation rows with no
retinopathy, since people marked their fovea and disc. Each is hidden in several ways.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from retinakit import Screener
from retinakit.clinical.grading import Note
from retinakit.imaging.decode import decode
from retinakit.parallel import map_in_order
from retinakit.tables.reading import read_table

COVERS = {"shadow": (0, 0.93), "glare": (250, 0.9)}  # the grey level, and how opaque it is
OUTCOMES = ("retake", "referred", "refused", "second field", "passed")


def hidden(rgb: np.ndarray, place: np.ndarray, turn: int) -> Iterator[tuple[str, np.ndarray]]:
    """Cover `place` (in shares of the width and height), from the side that `turn` picks."""
    height, width = rgb.shape[:2]
    y, x = np.ogrid[:height, :width]
    x, y = (x - place[0] * width) / height, (y - place[1] * height) / height
    inward = (x, y, -x, -y)[turn % 4]
    depths = {"A spot of": 0.15 - np.hypot(x, y), "From one side,": 0.1 - inward + 0 * (x + y)}
    for shape, depth in depths.items():
        for name, (level, opacity) in COVERS.items():
            weight = opacity * (0.5 + depth / 0.08).clip(0, 1)[..., None]
            yield f"{shape} {name}", (rgb + weight * (level - rgb.astype(float))).astype(np.uint8)
    yield "A cut through", rgb * (inward + 0 * (x + y) > 0)[..., None]


def outcome_of(screener: Screener, rgb: np.ndarray) -> str:
    result = screener.screen(rgb)
    if result.status != "graded":
        return "retake" if result.status == "retake" else "refused"
    if result.referable:
        return "referred"
    return "second field" if Note.DISC_CENTRED in result.grade.notes else "passed"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    screener, folder = Screener(args.model, concurrent=True), args.data / "idrid"
    marks = read_table(folder / "landmarks.csv", required=["name"]).set_index("name")
    table = read_table(folder / "labels.csv").query("split == 'val' and retinopathy_grade == '0'")

    def outcomes(numbered: tuple[int, str]) -> dict[str, str]:
        turn, image = numbered
        rgb, own = decode(folder / image, min_side=600).rgb, marks.loc[Path(image).stem]
        found = {"Nothing hidden": outcome_of(screener, rgb)}
        for landmark in ("fovea", "disc"):
            place = own[[f"{landmark}_x", f"{landmark}_y"]].to_numpy(float)
            for name, covered in hidden(rgb, place, turn):
                found[f"{name} the {landmark}"] = outcome_of(screener, covered)
        return found

    rows = list(map_in_order(outcomes, enumerate(table["image"])))
    print(f"| Of {len(rows)} healthy eyes | {' | '.join(OUTCOMES)} |")
    for name in rows[0]:
        counts = Counter(row[name] for row in rows)
        print(f"| {name} | {' | '.join(str(counts[x]) for x in OUTCOMES)} |")


if __name__ == "__main__":
    main()
