"""Preprocess a corpus once, and set aside the files that cannot be read."""

import hashlib
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.clinical.grading import Note
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.preprocessing import Preprocessing, is_blank
from retinakit.models.card import TrainingSource
from retinakit.reports.pretraining import duration
from retinakit.runs.scans import each_scan
from retinakit.runs.store import ABSENT
from retinakit.training.folder import training_source
from retinakit.training.pretraining.monitor import MonitorSample
from retinakit.training.pretraining.pictures import PictureCache, packed
from retinakit.workflows.pretrain.corpus import Corpus, Item

_PER_SAVE = 256
_FEWEST_LABELLED = 10


@dataclass(frozen=True)
class Cached:
    """Which images the cache holds, without the list of files, for sending to every process."""

    numbers: NDArray[np.int64]
    """Of the readable images' pictures."""
    skipped: list[tuple[str, str]]
    """The other images, and why."""
    sample: MonitorSample
    sources: dict[str, TrainingSource]
    notes: list[str]


def picture_keys(items: Sequence[Item], preprocessing: Preprocessing) -> Iterator[bytes]:
    """Each image's key in the cache, from its path, size and date.

    A checksum would read a corpus of terabytes again at every resumption.
    """
    how = (preprocessing.side, preprocessing.crops_field or preprocessing.method)
    for item in items:
        try:
            status = os.stat(item.file)
            stamp = (status.st_size, status.st_mtime_ns)
        except OSError:  # reading it will say why
            stamp = (0, 0)
        yield hashlib.sha256(ascii((item.file, item.scan.slice, stamp, how)).encode()).digest()[:16]


def fill_cache(
    corpus: Corpus,
    preprocessing: Preprocessing,
    pictures: PictureCache,
    *,
    monitored: int,
    say: Callable[[str], object],
) -> Cached:
    """Preprocess the images that the cache lacks, and list those that cannot be read."""

    def picture(source: ImageSource) -> bytes:
        if is_blank(square := preprocessing.square(source)):
            raise UnreadableImageError(Note.BLANK)
        return packed(square)

    items, keys = corpus.items, list(picture_keys(corpus.items, preprocessing))
    missing = [row for row, number in enumerate(pictures.numbers(keys)) if number == ABSENT]
    results = each_scan(picture, [items[row].scan for row in missing], "Preprocessing")
    outcomes = ((row, jpeg) for row, (_, jpeg) in zip(missing, results, strict=True))
    skipped, start, estimated = [], time.perf_counter(), False
    while group := list(islice(outcomes, _PER_SAVE)):
        jpegs = [(keys[row], x) for row, x in group if isinstance(x, bytes)]
        failed = ((items[row].scan, x) for row, x in group if isinstance(x, Exception))
        skipped += [(scan.input.name, str(error)) for scan, error in failed]
        pictures.add(jpegs)
        if jpegs and not estimated and (left := len(missing) - len(skipped) - len(jpegs)):
            each, estimated = (time.perf_counter() - start) / (len(missing) - left), True
            size = left * sum(len(jpeg) for _, jpeg in jpegs) / len(jpegs)
            require_space(pictures.path.parent, size, "The cache", "--cache")
            say(f"Preprocessing {left:,} more: {duration(left * each)}, {size / 1e6:,.0f} MB.")
    numbers = np.array(pictures.numbers(keys), np.int64)
    readable = [item for item, number in zip(items, numbers, strict=True) if number != ABSENT]
    if not readable:
        raise RetinakitError(f"No image can be read. {': '.join(skipped[0])}.")
    numbers = numbers[numbers != ABSENT]
    sources: dict[str, TrainingSource] = {}
    for root, count in Counter(item.root for item in readable).items():
        sources |= training_source(root, count)
    sample = _sample(corpus, readable, numbers, monitored)
    return Cached(numbers, skipped, sample, sources, corpus.notes)


def require_space(folder: Path, size: float, purpose: str, option: str) -> None:
    """Refuse to go on unless `folder` has `size` bytes free."""
    if size > (free := shutil.disk_usage(folder).free):
        raise RetinakitError(
            f"{purpose} needs about {size / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB "
            f"free. Make room, or choose another {option}."
        )


def _sample(
    corpus: Corpus, items: Sequence[Item], numbers: NDArray[np.int64], count: int
) -> MonitorSample:
    """Of the labelled images, if their labels are classes; otherwise of all."""
    order = np.random.default_rng(0).permutation(len(items)).tolist()
    rows = list(islice((row for row in order if items[row].file in corpus.labels), count))
    files = [items[row].file for row in rows]
    labels = [corpus.labels[file] for file in files]
    if len(rows) < _FEWEST_LABELLED or not 2 <= len(set(labels)) <= len(rows) / 2:
        return MonitorSample(numbers[order[:count]].tolist(), [], [])
    groups, _ = pd.factorize(np.array([corpus.groups.get(file, file) for file in files], object))
    return MonitorSample(numbers[rows].tolist(), labels, groups.tolist())
