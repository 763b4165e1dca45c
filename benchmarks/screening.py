"""Time `retinakit screen` beside the networks of its peers, in one run.

python benchmarks/screening.py DATA [--scale COUNT]

DATA is laid out as for training the screener, and each source's validation photographs are used.
retinakit is timed as a whole process, from the original files to its tables, start-up included.
Peers are timed on the forward pass alone, at their better batch size.
--scale adds peak memory at 500 and COUNT photographs, and opens that report.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from pathlib import Path

from timing import RETINAKIT, Cost, timed

from retinakit.parallel import core_count
from retinakit.tables.reading import read_table

SOURCES = ("jsiec", "idrid", "odir")
PEERS = {
    "RETFound (ViT-L/16, 224 px)": (["vit_large_patch16_224"], 224),
    "Cen's ensemble (299 px)": (["inception_resnet_v2", "legacy_xception", "inception_v3"], 299),
    "ViT-S/14 (392 px)": (["vit_small_patch14_reg4_dinov2"], 392),
}


def peer_rate(names: list[str], size: int) -> float:
    import timm
    import torch

    networks = [
        timm.create_model(name, num_classes=39, **({"img_size": size} if "vit" in name else {}))
        .eval()
        .to(memory_format=torch.channels_last)
        for name in names
    ]
    rates = []
    with torch.inference_mode():
        for batch in (1, 1, 1, 1, 4, 4):
            pixels = torch.randn(batch, 3, size, size).to(memory_format=torch.channels_last)
            start = time.perf_counter()
            for network in networks:
                network(pixels)
            rates.append(batch / (time.perf_counter() - start))
    return max(rates)


def link_as_patients(photos: list[Path], count: int, folder: Path) -> None:
    """`photos` in turn, named for the pattern {patient}_{eye}."""
    folder.mkdir(exist_ok=True)
    for number, photo in zip(range(count), itertools.cycle(photos)):
        name = f"{number // 2:05}_{'LR'[number % 2]}{photo.suffix}"
        (folder / name).symlink_to(photo.resolve())


def screen(photos: list[Path], count: int, work: Path, *options: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        link_as_patients(photos, count, Path(folder))
        options += ("--pattern", "{patient}_{eye}", "--overwrite")
        return timed(RETINAKIT, "screen", folder, "--out", work, *options)


def validation_photographs(data: Path, source: str) -> list[Path]:
    table = read_table(data / source / "labels.csv").query("split == 'val'")
    return [data / source / image for image in table["image"]]


def browse(report: Path) -> str:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "open": lambda: page.goto(report.as_uri()),
            "search": lambda: page.evaluate(
                "filters.search.value = '01234'; filters.dispatchEvent(new Event('input'))"
            ),
            "jump": lambda: page.click("a.row:not([hidden])"),
        }
        times = []
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            page.screenshot()
            times.append(f"{name} {time.perf_counter() - start:.1f} s")
    return f"{report.stat().st_size / 1e6:.0f} MB; in Chromium: {', '.join(times)}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--scale", type=int, metavar="COUNT")
    args = parser.parse_args()
    groups = {name: validation_photographs(args.data, name) for name in SOURCES}
    every = [
        photo for pair in zip(groups["jsiec"], groups["idrid"], strict=False) for photo in pair
    ]
    cpu = dict(
        line.split(":", 1) for line in Path("/proc/cpuinfo").read_text().splitlines() if line
    )
    print(
        cpu["model name\t"].strip(), f"(family{cpu['cpu family' + chr(9)]}), {core_count()} cores"
    )

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        first = min(screen(every, 1, work).seconds for _ in range(3))
        imports = min(timed(sys.executable, "-c", "import torch, timm").seconds for _ in range(3))
        print(f"Start to first result: {first:.2f} s; import torch, timm: {imports:.2f} s")
        rates = {}
        for name, photos in groups.items():
            bare = screen(photos, args.count, work, "--no-report").seconds
            full, _, peak = screen(photos, args.count, work)
            rates[name] = args.count / bare
            print(f"{name}: {rates[name]:.1f}/s; report x{full / bare:.2f}; {peak:.0f} MB")
        for count in (500, args.scale) if args.scale else ():
            seconds, _, peak = screen(every, count, work)
            print(f"{count} with the report: {count / seconds:.1f}/s, {peak:.0f} MB", flush=True)
        if args.scale:
            print("That report:", browse(work / "report.html"))

    for peer, (names, size) in PEERS.items():
        rate = peer_rate(names, size)
        ratios = ", ".join(f"{name} x{ours / rate:.1f}" for name, ours in rates.items())
        print(f"{peer}: {rate:.2f}/s; retinakit: {ratios}")


if __name__ == "__main__":
    main()
