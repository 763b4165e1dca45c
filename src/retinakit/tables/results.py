"""Read a table that a command wrote as a DataFrame, for its Python twin."""

from pathlib import Path

import pandas as pd

from retinakit.tables.reading import read_table

_NUMBERS = ("quality", "slice")
_FLAGS = ("referable", "fitted")


def read_results(path: Path) -> pd.DataFrame:
    """Read the table with probabilities as numbers, flags as booleans and ids as text."""
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    table = read_table(path, required=()).reset_index(drop=True)
    numbers = [name for name in table if name.startswith("p_")]
    if "prediction" in table and not numbers:  # regression
        numbers = ["prediction", "label"]
    for name in table.columns.intersection([*numbers, *_NUMBERS]):
        values = pd.to_numeric(table[name], errors="coerce")
        if values.notna().equals(table[name] != ""):
            table[name] = values
    for name in table.columns.intersection(list(_FLAGS)):
        if table[name].isin(["true", "false", ""]).all():
            table[name] = table[name].map({"true": True, "false": False}).astype("boolean")
    return table
