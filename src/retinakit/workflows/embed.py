"""`retinakit embed`: each image as a row of an encoder's features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from retinakit.files import StrPath
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices
from retinakit.imaging.preprocessing import mostly_fundus
from retinakit.models.card import Card, model_folder
from retinakit.models.predictor import Predictor
from retinakit.progress import say
from retinakit.runs.batch import Batch, run_batch
from retinakit.runs.job import BatchItem, ItemResult, Work, portable
from retinakit.runs.output import Output
from retinakit.runs.scans import Scan, Written, collect_scans
from retinakit.tables.source import Sources, as_sources
from retinakit.workflows.extras import require_training

Encode = Callable[[ImageSource], NDArray[np.float32]]

_TABLE = "embeddings.parquet"
_ROWS_PER_GROUP = 4096
# With fewer pictures, loading PyTorch to look for a GPU takes longer than it can save.
_WORTH_A_GPU = 100
_STORED = np.dtype("<f4")


def embed(
    paths: Sources,
    *,
    out: StrPath | None = None,
    backbone: StrPath = "bundled",
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    slices: Slices = "middle",
    device: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Written:
    """Give each input a row of features. One that fails has a `reason` and nulls.

    With `out`, they go to embeddings.parquet, and an interrupted run resumes when repeated.
    `scheduler` is the address of a Dask cluster.
    """
    sources = as_sources(paths, image=image, images=images)
    name, scans = portable(str(backbone)), collect_scans(sources, slices)
    # A user's own model keeps the preprocessing that it was trained with.
    own = (folder := model_folder(name)) is not None and not Card.read(folder).is_screener
    fundus = own or mostly_fundus([scan.input.path for scan in scans])
    if folder and not device and (scheduler or len(scans) < _WORTH_A_GPU or not find_spec("torch")):
        device = "cpu"
    job, problems = _Embedding(name, fundus, device), []
    output = None if out is None else Output(out, [_TABLE], overwrite=overwrite, inputs=sources)
    with run_batch(job, scans, output, "Embedding", scheduler=scheduler) as batch:
        width, outcomes = _width(batch, job), iter(batch)
        keys = [("image", pa.string()), *[("slice", pa.int32())] * any(x.slice for x in scans)]
        features = ((f"feature_{n}", pa.float32()) for n in range(width))
        schema = pa.schema([*keys, ("reason", pa.string()), *features])
        # Features hardly repeat and are not searched, and the writer holds statistics to the end.
        with parquet.ParquetWriter(
            batch.folder / _TABLE, schema, use_dictionary=False, write_statistics=False
        ) as writer:
            while group := list(islice(outcomes, _ROWS_PER_GROUP)):
                problems += [(scan.input.name, x.error) for scan, x in group if x.error]
                writer.write_table(_table(group, schema, width))
        return batch.written(_TABLE, problems)


@dataclass(frozen=True)
class _Embedding:
    backbone: str
    fundus: bool
    """Whether to cut out a round field."""
    device: str | None

    def load(self, *, concurrent: bool) -> Work:
        encode, fingerprint = self.encoder(concurrent=concurrent)

        def run(item: BatchItem) -> ItemResult:
            return ItemResult(encode(item.source).astype(_STORED).tobytes())

        return Work(run, f"model {fingerprint}{', on whole pictures' * (not self.fundus)}")

    def encoder(self, *, concurrent: bool) -> tuple[Encode, str]:
        """The function from a picture to its features, and a fingerprint of its weights."""
        folder = model_folder(self.backbone)
        if not (folder and self.device == "cpu"):
            purpose = "--device" if folder else f"The backbone {self.backbone}, not a model folder,"
            require_training(purpose)
            from retinakit.training.devices import find_device

            if not folder or find_device(self.device).type != "cpu":
                from retinakit.training.encoder import embedder

                return embedder(self.backbone, fundus=self.fundus, device=self.device)
        say("Device: cpu.")
        predictor = Predictor(folder, concurrent=concurrent, fundus=self.fundus)
        return predictor.features, predictor.card.fingerprint


def _width(batch: Batch, job: _Embedding) -> int:
    if content := next((outcome.content for _, outcome in batch if outcome.content), None):
        return len(content) // _STORED.itemsize
    encode, _ = job.encoder(concurrent=False)
    return len(encode(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)))


def _table(group: Sequence[tuple[Scan, ItemResult]], schema: pa.Schema, width: int) -> pa.Table:
    missing = np.full(width, np.nan, _STORED).tobytes()
    features = np.frombuffer(b"".join(x.content or missing for _, x in group), _STORED)
    by_feature = features.reshape(len(group), width).T
    columns = {
        "image": [_encodable(scan.input.name) for scan, _ in group],
        "slice": [_slice_number(scan.slice) for scan, _ in group],
        "reason": [_encodable(outcome.error) for _, outcome in group],
        **{f"feature_{n}": pa.array(x, from_pandas=True) for n, x in enumerate(by_feature)},
    }
    return pa.table(columns, schema)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _slice_number(cell: str) -> int | None:
    return int(cell) if cell.isdecimal() and int(cell) < 2**31 else None
