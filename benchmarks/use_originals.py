"""Lay out the data folder again with the full-size JSIEC and IDRiD photographs.

python benchmarks/use_originals.py DATA JSIEC_FOLDER IDRID_FOLDER OUT

JSIEC_FOLDER holds the 39 class folders; IDRID_FOLDER holds "a. Training Set" and "b. Testing Set".
"""

import argparse
from pathlib import Path

from retinakit.tables.reading import read_table
from retinakit.tables.spreadsheet import write_table

IDRID_SETS = {"train": "a. Training Set", "test": "b. Testing Set"}


def original(source: str, row: dict[str, str], jsiec: Path, idrid: Path) -> Path:
    if source == "jsiec":
        return jsiec / row["label"] / row["original"]
    part, number = Path(row["image"]).stem.split("_")
    return idrid / IDRID_SETS[part] / f"IDRiD_{number}.jpg"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("data", "jsiec", "idrid", "out"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    for table_path in args.data.glob("*/labels.csv"):
        source = table_path.parent.name
        if source not in ("jsiec", "idrid"):
            (args.out / source).symlink_to(table_path.parent)
            continue
        rows = read_table(table_path).to_dict("records")
        for row in rows:
            row["reduced_copy"] = table_path.parent / row["image"]
            row["image"] = original(source, row, args.jsiec, args.idrid).resolve(strict=True)
        (args.out / source).mkdir()
        write_table(args.out / source / "labels.csv", list(rows[0]), rows)


if __name__ == "__main__":
    main()
