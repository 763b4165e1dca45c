"""The time and memory that listing a large folder takes, before any image is decoded.

python benchmarks/pretraining_listing.py 100000
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.pretraining.pictures import PictureCache
from retinakit.workflows.pretrain.cache import picture_keys
from retinakit.workflows.pretrain.corpus import collect_corpus


def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(files):
            path = Path(folder, "images", f"{number // 1000:04}", f"{number:08}_left.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        start, before = time.process_time(), psutil.Process().memory_info().rss
        corpus = collect_corpus([Path(folder, "images")], slices="middle", label=None, ours=[])
        keys = list(picture_keys(corpus.items, Preprocessing(size=256)))
        PictureCache(Path(folder, "pictures")).numbers(keys)
        seconds, size = time.process_time() - start, psutil.Process().memory_info().rss - before
    print(f"{len(keys):,} files: {seconds:.1f} s of processor time, {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]))
