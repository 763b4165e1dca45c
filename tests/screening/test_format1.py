"""A screener saved with the first release opens, and answers as it did then."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import retinakit
from retinakit import RetinakitError, Screener
from retinakit.training.recipe import read_recipe
from retinakit.workflows.screener.clinic import starting_screener

RELEASE = "3081ec4"
# What that release gave for the two pictures below.
ANSWERS = [("0.0", "observation", "left"), ("1.0", "semi-urgent", "left")]
SCORES = [0.072212, 0.8808]


@pytest.fixture(scope="module")
def released(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("released")
    for name in ("card.json", "encoder.onnx", "lesions.onnx", "selftest.json"):
        command = [program("git"), "show", f"{RELEASE}:src/retinakit/models/bundled/{name}"]
        shown = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True)
        if shown.returncode:
            pytest.skip("this checkout has no history")
        (folder / name).write_bytes(shown.stdout)
    return folder


def test_it_keeps_its_fingerprint_and_its_answers(released, example_photo):
    screener, healthy = Screener(released), np.asarray(Image.open(example_photo))
    assert screener.card.fingerprint == "9c930efbcbc8"
    marked = healthy.copy()
    marked[500:620, 800:950] = (235, 220, 110)
    rows = [screener.screen(rgb).row() for rgb in (healthy, marked)]
    assert [(x["findings"], x["urgency"], x["eye"]) for x in rows] == ANSWERS
    assert [x["p_referable"] for x in rows] == pytest.approx(SCORES, abs=0.02)


def test_it_still_embeds_but_is_not_adapted_further(released, example_photo, tmp_path):
    assert "feature_767" in retinakit.embed(example_photo, backbone=released, out=tmp_path).table
    with pytest.raises(RetinakitError, match="format 1"):
        starting_screener(read_recipe("screening", backbone=str(released)))
