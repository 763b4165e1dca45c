"""Tiny networks that look for a blue spot and a green one, so that the right map is known."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from timm.models import build_model_with_cfg, register_model
from timm.models.resnet import BasicBlock, ResNet

from retinakit.files import checksum
from retinakit.imaging.field import aperture
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.card import Card, Graph
from retinakit.training.export import export_graph
from retinakit.training.network import Network

SIZE = 48
COLOURS = {"blue": (20, 60, 230), "green": (30, 230, 60)}
SPOTS = {"blue": (0.27, 0.42), "green": (0.73, 0.6)}
_FIELD = (170, 80, 40)
_VIT = {"img_size": SIZE, "patch_size": 8, "depth": 1, "embed_dim": 32, "num_heads": 4}
KINDS = {
    "resnet": ("shallow_resnet", {}),
    "token": ("test_vit", _VIT),
    "pooled": ("test_vit", _VIT | {"global_pool": "avg", "depth": 2}),
    "registers": ("test_vit", _VIT | {"reg_tokens": 4, "init_values": 0.5, "no_embed_class": 1}),
}


@register_model
def shallow_resnet(pretrained=False, **options):
    """One stage, so that a cell of its last maps sees only its own neighbourhood."""
    shape = {"block": BasicBlock, "layers": (2, 0, 0, 0), "channels": (16,) * 4}
    options["pretrained_cfg"] = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    return build_model_with_cfg(ResNet, "shallow_resnet", pretrained, **shape, **options)


def photograph(spots: dict[str, tuple[float, float]], side: int = SIZE) -> np.ndarray:
    """`spots` gives each colour's x and y, as fractions of the field."""
    field = np.full((side, side, 3), _FIELD, np.uint8)
    for colour, centre in spots.items():
        cv2.circle(field, [round(side * x) for x in centre], side // 13, COLOURS[colour], -1)
    return field * (aperture(side) > 0)[..., None]


def tensor(picture: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(picture).float()


def untrained(architecture: str, outputs: int = 2, **options) -> Network:
    torch.manual_seed(0)
    network = Network(architecture, outputs, pretrained=False, options=options)
    torch.nn.init.normal_(network.head.weight, std=0.1)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # some start at 0, which cuts their branch off
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
    return network.eval()


def _start_from_colour(encoder) -> None:
    """Embed a patch as its mean colour less the field's, so that learning takes a second."""
    colours = torch.randn(encoder.embed_dim, 3)
    embedding = encoder.patch_embed.proj.requires_grad_(False)
    embedding.weight.copy_(colours[..., None, None] / embedding.weight[0, 0].numel())
    embedding.bias.copy_(
        torch.randn(len(colours)) / 4 - colours @ (torch.tensor(_FIELD) / 127.5 - 1)
    )


@cache
def trained(kind: str) -> Network:
    architecture, options = KINDS[kind]
    network, rng = untrained(architecture, **options).train(), np.random.default_rng(0)
    rate, steps = (1e-2, 60) if kind == "resnet" else (2e-3, 150)
    if kind != "resnet":
        _start_from_colour(network.encoder)
    optimizer = torch.optim.Adam(network.parameters(), rate, betas=(0.9, 0.95))
    present = np.array([(0, 0), (0, 1), (1, 0), (1, 1)] * 2)
    for _ in range(steps):
        places = rng.uniform(0.22, 0.78, (8, 2, 2))
        batch = [
            photograph({c: at for c, at, there in zip(COLOURS, *row, strict=True) if there})
            for row in zip(places, present, strict=True)
        ]
        logits = network(tensor(np.stack(batch)))
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, tensor(present)).backward()
        optimizer.step()
    return network.eval().requires_grad_(False)


def write_folder(folder: Path, *kinds: str, **preprocessing) -> Path:
    """A multi-label model, with a member of each kind."""
    folder.mkdir()
    graphs = {}
    for name, kind in zip(("encoder", "member-2"), kinds, strict=False):
        export_graph(trained(kind), SIZE, path := folder / f"{name}.onnx")
        graphs[name] = Graph(
            file=path.name,
            sha256=checksum(path),
            architecture=KINDS[kind][0],
            options=KINDS[kind][1],
            precision="float32",
            preprocessing=Preprocessing(size=SIZE, **{"method": "field"} | preprocessing),
        )
    card = Card(
        name="spots", task="multilabel", classes=[*COLOURS], graphs=graphs, members=[*graphs]
    )
    card.write(folder)
    return folder


def peak(shares: np.ndarray) -> np.ndarray:
    """The x and y, in pixels, of the map's highest neighbourhood."""
    smooth = cv2.GaussianBlur(shares, (0, 0), min(shares.shape) / 20)
    return np.array(np.unravel_index(smooth.argmax(), smooth.shape)[::-1]) + 0.5
