"""The time that `measure` takes for a photograph, beside one pass of a plain U-Net at 912 px.

python benchmarks/measuring.py PHOTOGRAPHS [--count 26] [--passes 3]

`measure` is timed as a whole process, start-up included, from the files to its results. The U-Net
has random weights, and only its float32 forward pass in PyTorch is timed.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from timing import RETINAKIT, timed
from torch import nn

from retinakit.datasets.folders import images_in
from retinakit.parallel import core_count

SIDE = 912
WIDTHS = (32, 64, 128, 256, 512)  # half those of the original U-Net


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.ReLU(inplace=True)),
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(block(*pair) for pair in pairwise((3, *WIDTHS)))
        rising = list(pairwise(WIDTHS[::-1]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in rising)
        self.up = nn.ModuleList(block(*pair) for pair in rising)
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = []
        for down in self.down[:-1]:
            skipped.append(x := down(x))
            x = nn.functional.max_pool2d(x, 2)
        x = self.down[-1](x)
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x = up(torch.cat([skipped.pop(), enlarge(x)], 1))
        return self.head(x)


@torch.inference_mode()
def unet_seconds(passes: int) -> float:
    """The quickest of several passes."""
    torch.set_num_threads(core_count())
    network, pixels, seconds = UNet().eval(), torch.rand(1, 3, SIDE, SIDE), []
    for _ in range(passes):
        start = time.perf_counter()
        network(pixels)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--count", type=int, default=26)
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    files = list(images_in(arguments.photographs))[: arguments.count]
    print(f"{len(files)} photographs on {core_count()} core(s)\n")
    print("| | Seconds a photograph | CPU seconds | Peak MB |\n|---|---:|---:|---:|")
    for options in ([], ["--masks"]):
        with TemporaryDirectory() as out:
            cost = timed(RETINAKIT, "measure", *files, "--out", out, *options)
        each = f"{cost.seconds / len(files):.2f} | {cost.cpu_seconds / len(files):.2f}"
        print(f"| `{' '.join(['measure', *options])}` | {each} | {cost.megabytes:.0f} |")
    print(f"| One pass of a U-Net at {SIDE} px | {unet_seconds(arguments.passes):.2f} | | |")


if __name__ == "__main__":
    main()
