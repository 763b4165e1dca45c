import json
import shutil

import numpy as np
import onnx
import pytest

from retinakit import RetinakitError
from retinakit.models import selftest
from retinakit.models.card import BUNDLED, Card, checksum
from retinakit.models.runner import Runner

CARD = Card.read(BUNDLED)
LESIONS = CARD.graphs["lesions"]


def load(folder, graph=LESIONS):
    return selftest.tested_runner(folder, graph, concurrent=False, size=graph.preprocessing.size)


def test_every_look_of_the_bundled_model_has_known_outputs():
    looks = [(graph, graph.preprocessing.size) for graph in CARD.graphs.values()]
    looks.append((CARD.graphs["encoder"], CARD.judgement.second_look))
    known = json.loads((BUNDLED / selftest.KNOWN_OUTPUTS).read_bytes())
    assert set(known) == {f"{graph.sha256} at {size}" for graph, size in looks}


@pytest.mark.parametrize("fault", [lambda x: 0.9 * x, lambda x: x * np.nan])
def test_a_runtime_that_miscomputes_is_refused(fault, monkeypatch):
    sound = Runner.outputs
    monkeypatch.setattr(Runner, "outputs", lambda *given: {"maps": fault(sound(*given)["maps"])})
    with pytest.raises(RetinakitError, match="fails its self-test on this computer"):
        load(BUNDLED)


def test_a_graph_that_ignores_its_input_is_refused_though_its_checksum_is_right(tmp_path):
    shutil.copy(BUNDLED / LESIONS.file, tmp_path)
    load(tmp_path)
    model = onnx.load(tmp_path / LESIONS.file)
    first = next(each for each in model.graph.initializer if len(each.dims) == 4)
    first.raw_data = bytes(len(first.raw_data))
    onnx.save(model, tmp_path / LESIONS.file)
    deaf = LESIONS.model_copy(update={"sha256": checksum(tmp_path / LESIONS.file)})
    with pytest.raises(RetinakitError, match="do not follow the picture"):
        load(tmp_path, deaf)


def test_a_head_that_ignores_sound_features_is_refused(tmp_path, monkeypatch):
    def outputs(_, pixels):
        return {"features": pixels, "maps": pixels, "logits": np.ones(69)}

    shutil.copy(BUNDLED / LESIONS.file, tmp_path)
    monkeypatch.setattr(Runner, "outputs", outputs)
    with pytest.raises(RetinakitError, match="do not follow the picture"):
        load(tmp_path)


def test_recorded_outputs_pass_until_the_preprocessing_changes(tmp_path):
    shutil.copy(BUNDLED / LESIONS.file, tmp_path)
    judgement = CARD.judgement.model_copy(update={"second_look": 64})
    CARD.model_copy(update={"graphs": {"encoder": LESIONS}, "judgement": judgement}).write(tmp_path)
    selftest.record_known_outputs(tmp_path)
    load(tmp_path)
    plain = LESIONS.preprocessing.model_copy(update={"method": "field"})
    with pytest.raises(RetinakitError, match="is off by"):
        load(tmp_path, LESIONS.model_copy(update={"preprocessing": plain}))
