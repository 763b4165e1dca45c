"""How long a run trained before its kept weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from retinakit.predictions.arrays import Floats
from retinakit.tables.reading import read_table


@dataclass(frozen=True)
class History:
    """The validation losses of one training run, and the epoch whose weights were kept."""

    epochs: Floats
    """Of each validation, counted through all stages; 0 is the head on frozen features."""
    losses: Floats
    kept_epoch: float

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the history.csv of a run with one backbone."""
        table = read_table(path, required=("stage", "epoch", "val_loss", "kept"))
        epochs = table["epoch"].astype(float)
        lengths = epochs.groupby(table["stage"], sort=False).max()
        counted = (epochs + table["stage"].map(lengths.cumsum() - lengths)).to_numpy()
        losses = np.array([float(text or "nan") for text in table["val_loss"]])
        return cls(counted, losses, float(counted[table["kept"] == "true"][0]))
