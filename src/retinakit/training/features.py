"""A network's pooled features for cropped images, computed once for any given weights."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from retinakit.imaging.preprocessing import Preprocessing
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.runs.store import Store
from retinakit.training.devices import device
from retinakit.training.network import Network
from retinakit.training.processes import once, shared_out

_IMAGES_PER_SAVE = 128


def batch_features(network: Network, inputs: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    """(N, views, width) for N arrays of (views, size, size, 3), on the network's device."""
    pixels = torch.from_numpy(np.concatenate(inputs)).to(network.head.weight.device)
    with torch.no_grad():
        features = network.eval().pool(network.feature_maps(pixels))
    return features.cpu().numpy().reshape(len(inputs), -1, features.shape[-1])


def features_of(
    network: Network,
    preprocessing: Preprocessing,
    squares: NDArray[np.uint8],
    rows: Sequence[int],
    cache: Path | None = None,
) -> NDArray[np.float32]:
    """The (rows, views, width) features, in float32. Runs that share a `cache` share the work."""
    network.to(device())
    size = 4 if device().type == "cpu" else 32  # small batches stay in a processor's cache

    def compute(part: Sequence[int]) -> list[NDArray[np.float32]]:
        # On threads, or a GPU would wait for its pictures.
        inputs = map_in_order(lambda row: preprocessing.inputs(squares[row]), part)
        batches = iter(lambda: list(islice(inputs, size)), [])
        return [features for batch in batches for features in batch_features(network, batch)]

    if cache is None:
        return np.stack(shared_out(compute, rows))
    store, model = cache / "features.sqlite", network_digest(network, preprocessing)

    def cached(part: Sequence[int]) -> list[NDArray[np.float32]]:
        # By content, so that no change to a file or a model can meet stale features.
        keys = {row: hashlib.sha256(model + squares[row].tobytes()).digest() for row in part}
        found = once(lambda: _stored(store, keys.values()))
        missing = [row for row in part if keys[row] not in found]
        computed = zip(missing, shared_out(compute, missing), strict=True)
        fresh = {keys[row]: features.tobytes() for row, features in computed}
        once(lambda: _store(store, fresh))
        found |= fresh
        width = network.head.in_features
        return [np.frombuffer(found[keys[row]], np.float32).reshape(-1, width) for row in part]

    starts = track(range(0, len(rows), _IMAGES_PER_SAVE), "Features")
    return np.stack([x for start in starts for x in cached(rows[start:][:_IMAGES_PER_SAVE])])


def network_digest(network: Network, preprocessing: Preprocessing) -> bytes:
    """A hash of all that decides the features: the weights and the preprocessing."""
    digest = hashlib.sha256(f"{preprocessing!r}{network.mean}{network.std}".encode())
    for name, tensor in network.encoder.state_dict().items():
        digest.update(name.encode() + tensor.cpu().numpy().tobytes())
    return digest.digest()


def _stored(path: Path, keys: Iterable[bytes]) -> dict[bytes, bytes]:
    with Store(path) as store:
        return {key: value for key in keys if (value := store.get(key))}


def _store(path: Path, features: dict[bytes, bytes]) -> None:
    with Store(path) as store:
        store.put(features.items())
