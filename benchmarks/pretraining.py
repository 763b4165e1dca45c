"""A pretraining step and a fine-tuning step, against plain PyTorch loops that decode each JPEG.

    python benchmarks/pretraining.py jsiec/labels.csv

Give it full-size originals. Both loops train the same network with RETFound's settings and take
turns, a step each. The weights are random, which cost the same as real ones.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from retinakit.datasets.dataset import read_dataset
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.backbones.catalogue import find_backbone
from retinakit.training.devices import describe_device, device, mixed_precision
from retinakit.training.loop import fit
from retinakit.training.optimizer import build_optimizer
from retinakit.training.pretraining.batches import UnlabelledBatches
from retinakit.training.pretraining.pictures import PictureCache, packed
from retinakit.training.pretraining.plan import StepPlan
from retinakit.training.pretraining.recipe import read_pretraining_recipe
from retinakit.training.pretraining.session import Session, build_method, starting_backbone
from retinakit.training.processes import loader_count
from retinakit.training.recipe import read_recipe
from retinakit.training.supervised.augmenter import Augmenter
from retinakit.training.supervised.batches import Batches

HOW, CLASSES, ENDLESS = Preprocessing(size=224, method="field", zoom=256 / 224), 5, 10**6
Loop = tuple[nn.Module, Iterator[object]]


class Originals(Dataset):
    def __init__(self, paths: list[Path], transform: Callable) -> None:
        self.paths, self.transform = paths, transform

    def __getitem__(self, number: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[number % len(self.paths)]).convert("RGB"))


def plain(network: nn.Module, images: Originals, batch: int, loss_of: Callable) -> Iterator[float]:
    optimizer = torch.optim.AdamW(network.to(device()).parameters(), 1e-4)
    for pixels in DataLoader(images, batch, sampler=count(), num_workers=loader_count()):
        with mixed_precision():
            loss = loss_of(pixels.to(device()))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def pretraining(name: str, paths: list[Path], squares, batch: int, work: Path) -> list[Loop]:
    recipe = read_pretraining_recipe({"backbone": name, "pretrained": False})
    theirs, ours = (build_method(starting_backbone(recipe), recipe, HOW) for _ in range(2))
    crop = transforms.RandomResizedCrop(HOW.size, (0.2, 1), interpolation=Image.BICUBIC)
    steps = [crop, transforms.RandomHorizontalFlip(), np.array]

    def loss_of(pixels: torch.Tensor) -> torch.Tensor:
        noise = torch.rand(batch, theirs.views.patches, device=pixels.device)
        return theirs({"large": pixels[:, None], "noise": noise})

    pictures, keys = PictureCache(work / "pictures"), [bytes(n) for n in range(len(paths))]
    pictures.add(zip(keys, map(packed, squares), strict=True))
    numbers = np.array(pictures.numbers(keys))
    plan = StepPlan(batch, 1, 1, len(paths) // batch, ENDLESS, warm_up=0, learning_rate=1e-4)
    session = Session(ours, recipe, plan, pictures, numbers, work / "checkpoint.pt", ENDLESS)
    return [
        (theirs, plain(theirs, Originals(paths, transforms.Compose(steps)), batch, loss_of)),
        (ours, session.steps(UnlabelledBatches(pictures, numbers, ours.views, plan, seed=0))),
    ]


def fine_tuning(name: str, paths: list[Path], squares, batch: int, work: Path) -> list[Loop]:
    recipe, labels = read_recipe("retfound"), torch.arange(len(paths)) % CLASSES
    stage, changes = recipe.stages[0], recipe.augmentation
    theirs = timm.create_model(name, num_classes=CLASSES, drop_path_rate=stage.drop_path)
    transform = timm.data.create_transform(
        HOW.size,
        is_training=True,
        auto_augment=changes.rand_augment,
        interpolation="bicubic",
        re_prob=changes.erasing,
        re_mode="pixel",
    )

    def loss_of(pixels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(theirs(pixels), labels[:batch].to(pixels.device))

    def our_loss(model: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        with mixed_precision():
            return cross_entropy(model(batch["pixels"]), batch["targets"])

    backbone = find_backbone(name, pretrained=False)
    ours = backbone.network(CLASSES, HOW.size, drop_path=stage.drop_path)
    targets, augmenter = torch.eye(CLASSES)[labels], Augmenter(changes, HOW)
    steps = fit(
        ours,
        build_optimizer(ours, stage),
        batch_at=Batches(
            squares, range(len(paths)), targets, augmenter, recipe, size=batch, seed=0
        ),
        loss_of=our_loss,
        rate_at=lambda _: 1.0,
        steps=ENDLESS,
        checkpoint=work / "checkpoint.pt",
        seed=0,
        steps_per_checkpoint=ENDLESS,
        clip=stage.clip,
        loaders=loader_count(),
    )
    return [(theirs, plain(theirs, Originals(paths, transform), batch, loss_of)), (ours, steps)]


def timed_step(loop: Loop, clock: Callable[[], float]) -> tuple[float, float]:
    """Its seconds, and those that passed before the network got its batch."""
    (network, steps), fed = loop, []
    with network.register_forward_pre_hook(lambda *_: fed.append(clock())):
        start = clock()
        next(steps)
        return clock() - start, fed[0] - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a table with label and split columns")
    parser.add_argument(
        "--backbones", nargs="+", default=["vit_tiny_patch16_224", "vit_small_patch16_224"]
    )
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=3, help="timed, after one that is not")
    parser.add_argument("--cpu-time", action="store_true", help="for a single core that is shared")
    options = parser.parse_args()
    clock, batch = time.process_time if options.cpu_time else time.perf_counter, options.batch
    dataset = read_dataset(options.data)
    listed = dataset.take(dataset.table["split"] == "train").paths
    paths = [listed[n] for n in np.random.default_rng(0).permutation(len(listed))]
    paths = paths[: batch * (options.steps + 1)]
    start, squares = clock(), np.stack([HOW.square(path) for path in paths])
    each, size = (clock() - start) / len(paths), np.mean([len(packed(x)) for x in squares])
    pixels = np.mean([np.prod(Image.open(path).size) for path in paths])
    print(f"{describe_device(training=True)} {torch.get_num_threads()} thread(s), batch {batch}")
    print(f"Originals: {pixels / 1e6:.1f} megapixels on average")
    print(f"Caching, once: {1000 * each:.0f} ms and {size / 1000:.0f} kB an image\n")
    print("| Step | Backbone | Plain, images/s | Waiting | Ours, images/s | Waiting | Ratio |")
    print("|---|---|---:|---:|---:|---:|---:|")
    for name in options.backbones:
        for title, build in (("MAE", pretraining), ("Fine-tuning", fine_tuning)):
            with tempfile.TemporaryDirectory() as work:
                loops = build(name, paths, squares, batch, Path(work))
                turns = [
                    list(map(partial(timed_step, clock=clock), loops))
                    for _ in range(options.steps + 1)
                ]
            seconds, waited = np.array(turns[1:]).T  # each (loops, steps)
            rates = [batch / median(times) for times in seconds]
            shares = waited.sum(axis=1) / seconds.sum(axis=1)
            cells = (f"{rate:.2f} | {x:.1%}" for rate, x in zip(rates, shares, strict=True))
            print(f"| {title} | `{name}` | {' | '.join(cells)} | {rates[1] / rates[0]:.2f} |")


if __name__ == "__main__":
    main()
