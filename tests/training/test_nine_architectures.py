import numpy as np
import pytest

import retinakit
from retinakit.training.recipe import read_recipe
from tests.training.toy import chances, read, write_dataset

NINE = "vgg19 resnet50 resnet101 densenet121 inception_v3 clip_vit_b16 dinov2_l swin_b retfound"


@pytest.mark.slow
@pytest.mark.parametrize("backbone", [*NINE.split(), "xception", "inception_resnet_v2"])
def test_it_trains_a_step_exports_and_predicts(tmp_path, backbone):
    """At full size and from random weights, with the last stage that the benchmark gives it."""
    table = write_dataset(tmp_path, count=6)
    recipe = read_recipe("nine-model", backbone=backbone, pretrained=False)
    stages = [x.model_copy(update={"epochs": 1}) for x in recipe.stages if not x.frozen]
    images = recipe.images.model_copy(update={"views": "single"})
    model = retinakit.train(
        table,
        out=tmp_path / "run",
        recipe=recipe.model_copy(update={"stages": stages, "images": images}),
        splits=["train", "val", "train", "", "test", ""],
        report=False,
    )
    assert list(read(tmp_path / "run" / "history.csv")["stage"]) == ["stage 1"]
    retinakit.predict(model, tmp_path / "images" / "4.png", out=tmp_path)
    trained = chances(tmp_path / "run" / "predictions.csv")
    assert np.ptp(trained) > 0  # the head began at zero
    np.testing.assert_allclose(chances(tmp_path / "predictions.csv"), trained, atol=1e-3)
    (model / "encoder.onnx").unlink()  # up to 1.2 GB
