"""Read a table that a command wrote as a DataFrame, for its Python function."""

from pathlib import Path

import pandas as pd

from retinakit.tables.reading import read_table

_NUMBERS = "p_.+|.+_score|quality|slice|eyes_graded"
_FLAGS = "referable|fitted|eye_inferred|(left_|right_)?(referable_dr|sight_threatening_dr|oedema)"


def read_results(path: Path) -> pd.DataFrame:
    """Read the table with probabilities as numbers, flags as booleans and ids as text."""
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    table = read_table(path, required=()).reset_index(drop=True)
    names = table.columns
    regression = "prediction" in names and not names.str.startswith("p_").any()
    for name in names[names.str.fullmatch(_NUMBERS + "|prediction|label" * regression)]:
        values = pd.to_numeric(table[name], errors="coerce")
        if values.notna().equals(table[name] != ""):
            table[name] = values
    for name in names[names.str.fullmatch(_FLAGS)]:
        if table[name].isin(["true", "false", ""]).all():
            table[name] = table[name].map({"true": True, "false": False}).astype("boolean")
    return table
