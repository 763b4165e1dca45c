"""`retinakit embed`: each image as a row of an encoder's features."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from retinakit.datasets.inputs import Paths, StrPath
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices
from retinakit.imaging.preparation import Preprocessing, mostly_fundus
from retinakit.models.card import Card, model_folder
from retinakit.models.predictor import Predictor, inputs_of
from retinakit.workflows.output import claim_output
from retinakit.workflows.predict_inputs import Scan, Written, collect_scans, each_scan
from retinakit.workflows.train_extra import require_training

Features = NDArray[np.float32]

_ROWS_PER_GROUP = 4096


def embed(
    paths: Paths,
    *,
    out: StrPath,
    backbone: StrPath = "bundled",
    slices: Slices = "middle",
    overwrite: bool = False,
) -> Written:
    """Every input gets a row in embeddings.parquet; one that fails has a `reason` and nulls."""
    scans = collect_scans(paths, slices)
    encode = _encoder(str(backbone), [scan.input.path for scan in scans])
    width = len(encode(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)))
    path, problems = Path(out, "embeddings.parquet"), []
    claim_output(path.parent, [path.name], overwrite=overwrite)
    fields = [("image", pa.string()), *[("slice", pa.int32())] * any(x.slice for x in scans)]
    fields += [("reason", pa.string()), *((f"feature_{n}", pa.float32()) for n in range(width))]
    schema, partial = pa.schema(fields), path.with_suffix(".partial")
    outcomes = each_scan(encode, scans, "Embedding")
    with parquet.ParquetWriter(partial, schema) as writer:
        while group := list(islice(outcomes, _ROWS_PER_GROUP)):
            problems += [(x.input.name, str(e)) for x, e in group if isinstance(e, Exception)]
            writer.write_table(_table(group, schema, width))
    partial.replace(path)
    return Written(path, len(scans), problems)


def _encoder(name: str, files: Sequence[Path]) -> Callable[[ImageSource], Features]:
    if folder := model_folder(name):
        # A user's own model keeps the preprocessing that it was trained with.
        fundus = Card.read(folder).task != "screening" or mostly_fundus(files)
        return Predictor(folder, concurrent=len(files) > 1, fundus=fundus).features
    require_training(f"The backbone {name}, which is not a model folder,")
    from retinakit.training.backbones import find_backbone
    from retinakit.training.features import batch_features
    from retinakit.training.processes import start_accelerator

    backbone = find_backbone(name)
    network = backbone.network(1, backbone.size).to(start_accelerator().device)
    how = backbone.preprocessing or Preprocessing(size=backbone.size, method="field")
    if not mostly_fundus(files):
        how = how.without_field()
    return lambda source: batch_features(network, [inputs_of(source, how)])[0, 0]


def _table(
    group: Sequence[tuple[Scan, Features | UnreadableImageError]], schema: pa.Schema, width: int
) -> pa.Table:
    missing = np.full(width, np.nan, np.float32)
    features = np.stack([missing if isinstance(x, Exception) else x for _, x in group])
    columns = {
        "image": [scan.input.name.encode(errors="backslashreplace").decode() for scan, _ in group],
        "slice": [int(scan.slice) if scan.slice.isdecimal() else None for scan, _ in group],
        "reason": [str(x) if isinstance(x, Exception) else "" for _, x in group],
        **{f"feature_{n}": pa.array(x, from_pandas=True) for n, x in enumerate(features.T)},
    }
    return pa.table(columns, schema)
