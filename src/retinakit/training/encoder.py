"""A backbone as a plain PyTorch module that gives pooled features, with its transform."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from retinakit.imaging.decode import ImageSource
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.card import Card, model_folder
from retinakit.models.predictor import inputs_of
from retinakit.progress import say
from retinakit.training.backbones.catalogue import find_backbone, rebuild_network
from retinakit.training.backbones.weights import DINOV2
from retinakit.training.devices import describe_device, find_device, using_device
from retinakit.training.features import network_digest
from retinakit.training.files import stamp
from retinakit.training.network import Network

_ADVICE = "Choose a smaller --backbone."


class Encoder(nn.Module):
    """From normalised (B, 3, H, W) images to (B, `num_features`) pooled features."""

    def __init__(self, network: Network, *, patch_mean: bool = False) -> None:
        """With `patch_mean`, a transformer gives the normalised mean of its patch tokens."""
        super().__init__()
        self.num_features, self.patch_mean = network.head.in_features, patch_mean
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        maps = self.network.encoder.forward_features(images)
        if not self.patch_mean:
            return self.network.pool(maps)
        mean = maps[:, self.network.encoder.num_prefix_tokens :].mean(dim=1)
        return nn.functional.layer_norm(mean, [self.num_features], eps=1e-6)


@dataclass(frozen=True)
class Transform:
    """From a PIL image, an array or a path to the (3, size, size) tensor that an encoder takes."""

    preprocessing: Preprocessing
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """By channel, for pixels from 0 to 255."""

    def __call__(self, image: ImageSource) -> Tensor:
        pixels = torch.from_numpy(self.preprocessing.inputs(self.preprocessing.square(image))[0])
        return ((pixels - torch.tensor(self.mean)) / torch.tensor(self.std)).permute(2, 0, 1)


def build_encoder(name: str, *, fundus: bool = True) -> tuple[Encoder, Transform]:
    """The encoder that `--backbone` would start from, in evaluation mode on the CPU."""
    backbone = find_backbone(name)
    network = backbone.network(1, backbone.size)
    how = backbone.preprocessing or Preprocessing(size=backbone.size, method="field")
    mean, std = (tuple(values.tolist()) for values in (network.mean, network.std))
    # RETFound's authors fine-tune its DINOv2 on the class token, but embed with the patches.
    theirs = backbone.architecture == DINOV2 and "retfound" in Path(backbone.name).name.casefold()
    encoder = Encoder(network, patch_mean=theirs and backbone.preprocessing is None).eval()
    del network.head  # an optimiser should meet no unused weights
    return encoder, Transform(how if fundus else how.without_field(), mean, std)


def embedder(
    name: str, *, fundus: bool, device: str | None
) -> tuple[Callable[[ImageSource], NDArray[np.float32]], str]:
    """What `Predictor.features` does, in PyTorch and for any backbone; and its fingerprint."""
    if folder := model_folder(name):
        card = Card.read(folder)
        parts = [
            (Encoder(rebuild_network(folder, member)), card.graphs[member].preprocessing)
            for member in card.members
        ]
    else:
        encoder, transform = build_encoder(name)
        parts = [(encoder, transform.preprocessing)]
    parts = [(encoder, how if fundus else how.without_field()) for encoder, how in parts]
    deciding = [(network_digest(x.network, how), x.patch_mean) for x, how in parts]
    with using_device(device, _ADVICE):
        say(describe_device())
        shared = [(SharedEncoder(encoder, device), how) for encoder, how in parts]

    def features(source: ImageSource) -> NDArray[np.float32]:
        inputs = {how: inputs_of(source, how) for how in {how for _, how in shared}}
        return np.concatenate([encode(inputs[how]) for encode, how in shared])

    return features, stamp(deciding)[:12]


class SharedEncoder:
    """An encoder for many threads. On a GPU, the pictures that wait are encoded as one batch."""

    def __init__(self, encoder: Encoder, device: str | None) -> None:
        self._name, self._lock = device, threading.Lock()
        self._waiting = SimpleQueue[tuple[NDArray[np.float32], Future[NDArray[np.float32]]]]()
        self._device = find_device(device)
        self._encoder = encoder.eval().to(self._device)

    def __call__(self, views: NDArray[np.float32]) -> NDArray[np.float32]:
        """The mean features of one picture's (views, size, size, 3) pixels."""
        if self._device.type == "cpu":
            return np.asarray(self._features([views])[0])
        own = Future[NDArray[np.float32]]()
        self._waiting.put((views, own))
        with self._lock:
            if not own.done():
                batch = [self._waiting.get() for _ in range(self._waiting.qsize())]
                try:
                    found = self._features([pixels for pixels, _ in batch])
                    for (_, future), features in zip(batch, found, strict=True):
                        future.set_result(features)
                except Exception as error:  # each waiting thread raises it
                    for _, future in batch:
                        future.set_exception(error)
        return own.result()

    def _features(self, pictures: list[NDArray[np.float32]]) -> NDArray[np.float32]:
        with using_device(self._name, _ADVICE), torch.no_grad():
            pixels = torch.from_numpy(np.concatenate(pictures)).to(self._device)
            features = self._encoder(self._encoder.network.normalised(pixels))
            return np.asarray(features.unflatten(0, (len(pictures), -1)).mean(dim=1).cpu().numpy())
