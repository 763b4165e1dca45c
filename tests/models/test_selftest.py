import json
import shutil

import numpy as np
import onnx
import pytest

from retinakit import RetinakitError
from retinakit.files import checksum
from retinakit.models import selftest
from retinakit.models.card import BUNDLED, Card
from retinakit.models.runner import Runner

CARD = Card.read(BUNDLED)
GRAPH = CARD.graphs["encoder"]


def load(folder, graph=GRAPH):
    return selftest.tested_runner(folder, graph, concurrent=False, size=graph.preprocessing.size)


def test_the_bundled_model_has_known_outputs():
    known = json.loads((BUNDLED / selftest.KNOWN_OUTPUTS).read_bytes())
    assert set(known) == {f"{GRAPH.sha256} at {GRAPH.preprocessing.size}"}


@pytest.mark.parametrize("fault", [lambda x: 0.9 * x, lambda x: x * np.nan])
def test_a_runtime_that_miscomputes_is_refused(fault, monkeypatch):
    sound = Runner.outputs
    monkeypatch.setattr(
        Runner, "outputs", lambda *given: {name: fault(x) for name, x in sound(*given).items()}
    )
    with pytest.raises(RetinakitError, match="fails its self-test on this computer"):
        load(BUNDLED)


def test_a_graph_that_ignores_its_input_is_refused_though_its_checksum_is_right(tmp_path):
    shutil.copy(BUNDLED / GRAPH.file, tmp_path)
    load(tmp_path)
    model = onnx.load(tmp_path / GRAPH.file)
    first = next(each for each in model.graph.initializer if len(each.dims) == 4)
    first.raw_data = bytes(len(first.raw_data))
    onnx.save(model, tmp_path / GRAPH.file)
    deaf = GRAPH.model_copy(update={"sha256": checksum(tmp_path / GRAPH.file)})
    with pytest.raises(RetinakitError, match="do not follow the picture"):
        load(tmp_path, deaf)


def test_a_head_that_ignores_sound_features_is_refused(tmp_path, monkeypatch):
    def outputs(_, pixels):
        return {"features": pixels, "maps": pixels, "logits": np.ones(69)}

    shutil.copy(BUNDLED / GRAPH.file, tmp_path)
    monkeypatch.setattr(Runner, "outputs", outputs)
    with pytest.raises(RetinakitError, match="do not follow the picture"):
        load(tmp_path)


def test_recorded_outputs_pass_until_the_preprocessing_changes(tmp_path):
    shutil.copy(BUNDLED / GRAPH.file, tmp_path)
    CARD.write(tmp_path)
    selftest.record_known_outputs(tmp_path)
    load(tmp_path)
    other = GRAPH.preprocessing.model_copy(update={"method": "field-contrast"})
    with pytest.raises(RetinakitError, match="is off by"):
        load(tmp_path, GRAPH.model_copy(update={"preprocessing": other}))
