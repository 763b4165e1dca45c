"""`retinakit embed`: each image as a row of an encoder's features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from retinakit.datasets.inputs import Paths, StrPath
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices
from retinakit.imaging.preprocessing import Preprocessing, mostly_fundus
from retinakit.models.card import Card, model_folder
from retinakit.models.predictor import Predictor, inputs_of
from retinakit.runs.batch import Batch, Destination, run_batch
from retinakit.runs.job import BatchItem, ItemResult, Work, portable
from retinakit.runs.scans import Scan, Written, collect_scans
from retinakit.workflows.extras import require_training

Encoder = Callable[[ImageSource], NDArray[np.float32]]

_TABLE = "embeddings.parquet"
_ROWS_PER_GROUP = 4096
_STORED = np.dtype("<f4")


def embed(
    paths: Paths,
    *,
    out: StrPath,
    backbone: StrPath = "bundled",
    slices: Slices = "middle",
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Written:
    """Every input gets a row in embeddings.parquet; one that fails has a `reason` and nulls.

    An interrupted run resumes when repeated. `scheduler` is the address of a Dask cluster.
    """
    name, scans = portable(str(backbone)), collect_scans(paths, slices)
    # A user's own model keeps the preprocessing that it was trained with.
    own = (folder := model_folder(name)) is not None and Card.read(folder).task != "screening"
    job = _Embedding(name, fundus=own or mostly_fundus([scan.input.path for scan in scans]))
    destination, problems = Destination(Path(out), [_TABLE], overwrite), []
    with run_batch(job, scans, destination, "Embedding", scheduler=scheduler) as batch:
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
    return Written(Path(out, _TABLE), len(scans), problems)


@dataclass(frozen=True)
class _Embedding:
    backbone: str
    fundus: bool
    """Whether to cut out a round field."""

    def load(self, *, concurrent: bool) -> Work:
        encode, fingerprint = self.encoder(concurrent=concurrent)

        def run(task: BatchItem) -> ItemResult:
            return ItemResult(encode(task.source).astype(_STORED).tobytes())

        return Work(run, f"model {fingerprint}{', on whole pictures' * (not self.fundus)}")

    def encoder(self, *, concurrent: bool) -> tuple[Encoder, str]:
        """With the fingerprint of its weights."""
        if folder := model_folder(self.backbone):
            predictor = Predictor(folder, concurrent=concurrent, fundus=self.fundus)
            return predictor.features, predictor.card.fingerprint
        require_training(f"The backbone {self.backbone}, which is not a model folder,")
        from retinakit.training.backbones.catalogue import find_backbone
        from retinakit.training.features import batch_features, network_digest
        from retinakit.training.processes import start_accelerator

        backbone = find_backbone(self.backbone)
        network = backbone.network(1, backbone.size).to(start_accelerator().device)
        how = backbone.preprocessing or Preprocessing(size=backbone.size, method="field")
        if not self.fundus:
            how = how.without_field()
        return (
            lambda source: batch_features(network, [inputs_of(source, how)])[0, 0],
            f"{backbone.architecture} {network_digest(network, how).hex()[:12]}",
        )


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
