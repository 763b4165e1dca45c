"""Bring a table's pictures and masks into memory as training samples."""

from collections.abc import Sequence

import cv2
import numpy as np

from retinakit.datasets.segmentation import MaskedImage, read_mask
from retinakit.imaging.window import Window
from retinakit.screening.screener import Screener
from retinakit.training.segmentation.patches import Sample
from retinakit.workflows.segmentation.drawing import framed, screened


def sample_of(
    row: MaskedImage, classes: Sequence[str], size: int, *, fundus: bool, screener: Screener | None
) -> Sample:
    """A row with its masks of `classes`. The `screener` finds a disc that has no mask."""
    frame = framed(row.path, size, fundus=fundus)
    masks = {
        name: frame.window.cut(read_mask(files, frame.shape) * np.uint8(255), size)
        for name, files in row.masks.items()
        if name in classes
    }
    disc = None
    if "disc" in masks and (marked := masks["disc"] > 127).any():
        left, top, width, height = cv2.boundingRect(marked.astype(np.uint8))
        disc = Window.round_disc(np.array([[left, top], [left + width, top + height]], float))
    elif screener and (outline := screened(screener, frame.square).disc) is not None:
        disc = Window.round_disc(outline * size)
    return Sample(frame.square, masks, disc=disc, cup_ratio=row.cup_ratio)
