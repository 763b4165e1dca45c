"""Small made-up photographs and recipes, on which a tiny network learns in seconds."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from retinakit.training.recipe import Recipe, read_recipe

SIZE = 32
KINDS = ("clear", "pale", "spotted")


def photograph(kind: str, rng: np.random.Generator, side: int) -> np.ndarray:
    field = np.full((side, side, 3), (170, 80, 40), np.uint8)
    for _ in range(8):  # vessels, so that no two are copies
        cv2.polylines(field, [rng.integers(0, side, (4, 2), np.int32)], False, (120, 40, 30))
    if kind == "pale":
        field[..., 1] += 70
    if kind == "spotted":
        for centre in rng.integers(side // 4, 3 * side // 4, (10, 2)).tolist():
            cv2.circle(field, centre, side // 14, (20, 90, 160), -1)
    mask = cv2.circle(np.zeros((side, side), np.uint8), (side // 2,) * 2, side // 2 - 4, 1, -1)
    return field * mask[..., None]


def write_dataset(folder: Path, count: int = 48, side: int = 96, seed: int = 0) -> Path:
    """Two photographs a patient, with a label of every kind."""
    rng, rows = np.random.default_rng(seed), []
    (folder / "images").mkdir(parents=True)
    for number in range(count):
        grade = number // 2 % 3
        image = f"images/{number}.png"
        cv2.imwrite(str(folder / image), photograph(KINDS[grade], rng, side)[..., ::-1])
        rows.append(
            {
                "image": image,
                "patient": f"{number // 2:03}",
                "label": KINDS[grade],
                "grade": grade,
                "sick": "yes" if grade else "no",
                "age": round(40 + 15 * grade + rng.normal(), 2),
                "pale": "" if number % 7 == 0 else int(grade == 1),
                "spotted": int(grade == 2),
                "p_value": 7,
            }
        )
    with (folder / "labels.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "labels.csv"


def tiny(name: str = "frozen", *, epochs: int = 2, **changes) -> Recipe:
    """A shipped recipe at toy size, from random weights."""
    recipe = read_recipe(name).model_dump()
    recipe["images"]["sizes"] = [SIZE]
    for stage in recipe["stages"]:
        stage.update(epochs=epochs, batch=8, warm_up_epochs=min(stage["warm_up_epochs"], 0.5))
    return Recipe.model_validate(
        recipe | {"backbones": ["test_convnext"], "pretrained": False} | changes
    )


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def chances(path: Path) -> np.ndarray:
    return read(path).filter(regex="^p_").astype(float).to_numpy()
