"""The 64-bit perceptual hash by which the nine-model benchmark groups its images."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy.fft import dctn

from retinakit.imaging.pixels import RGB

BITS = 64
MAX_DISTANCE = 8


def phash(rgb: RGB) -> int:
    """One bit for each of the lowest 8 x 8 frequencies: whether it is above their median."""
    grey = Image.fromarray(rgb).convert("L").resize((32, 32), Image.Resampling.LANCZOS)
    low = dctn(np.asarray(grey))[:8, :8]
    return int.from_bytes(np.packbits(low > np.median(low)).tobytes())


def near_hashes(hashes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Places and distance of enough pairs within `MAX_DISTANCE` to link every such pair."""
    values = np.array(hashes, np.uint64)
    groups = np.arange(len(values))
    for later in range(1, len(values)):
        distances = np.bitwise_count(values[:later] ^ values[later])
        near = np.flatnonzero(distances <= MAX_DISTANCE)
        near = near[np.argsort(distances[near], kind="stable")]
        for earlier in near[np.unique(groups[near], return_index=True)[1]]:
            yield int(earlier), later, int(distances[earlier])
        if len(near):
            groups[np.isin(groups, [later, *np.unique(groups[near])])] = later
