import numpy as np
import pytest
import torch
from PIL import Image

import retinakit
from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.mapping import LabelMapping
from retinakit.datasets.sources import Example, read_examples
from retinakit.imaging.preprocess import enhance, load_field
from retinakit.models.card import Card
from retinakit.models.runner import Runner
from retinakit.training import screener as screener_training
from retinakit.training.recipe import Source, read_recipe
from retinakit.training.sampling import draw_examples
from retinakit.training.screener_loss import screener_loss

MAPPING = read_recipe("bundled").mapping
RECIPE = f"""
task = "screening"
name = "tiny"
backbone = "test_convnext"
pretrained = false
mapping = '{MAPPING}'
referral_sensitivity = 0.9
optimisation = {{ batch = 4, learning_rate = 1e-3, head_learning_rate = 3e-2, drop_path = 0.1 }}
quantisation_samples = 16
phases = [{{ size = 64, steps = 40 }}]
sources.jsiec = {{ share = 1, credit = "test", terms = "CC0" }}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, example_photo):
    folder = tmp_path_factory.mktemp("screener")
    (source := folder / "jsiec").mkdir()
    lines = ["image,split,class_id"]
    for number, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2):
        rgb = np.array(Image.open(example_photo).resize((200 + number,) * 2))
        if number % 2:
            rgb[50:150, 50:150] = (230, 220, 90)
        Image.fromarray(rgb).save(source / f"{number}.png")
        lines.append(f"{number}.png,{split},{'20' if number % 2 else '0.0'}")
    (source / "labels.csv").write_text("\n".join(lines))
    (folder / "tiny.toml").write_text(RECIPE)
    retinakit.train(folder, out=folder / "run", recipe=folder / "tiny.toml")
    return folder


def test_a_recipe_gives_a_screener_that_has_learnt(run):
    card = Card.read(run / "run" / "model")
    assert card.training_data["jsiec"].images == 4
    assert card.figures["test"]["jsiec"]["top_1"] == 1
    result = retinakit.Screener(run / "run" / "model").screen(run / "jsiec" / "7.png")
    assert [finding.id for finding in result.findings] == ["20"]
    for name in ("predictions.csv", "validation.csv", "metrics.json", "report.html"):
        assert (run / "run" / name).exists()


def test_int8_follows_float32_and_maps_average_to_their_logits(run):
    pixels = enhance(load_field(run / "jsiec" / "5.png", 64).square)
    rounded, exact = (
        Runner(folder, Card.read(folder).graphs["encoder"], concurrent=False)(pixels)
        for folder in (run / "run" / "model", run / "run" / "work" / "float32")
    )
    assert 0 < np.abs(rounded.logits - exact.logits).max() < 0.1
    assert exact.maps.mean(axis=(1, 2)) == pytest.approx(exact.logits, abs=1e-3)


def test_a_killed_run_resumes_to_the_same_weights(run, tmp_path, monkeypatch):
    recipe = read_recipe(run / "tiny.toml")
    examples = read_examples(run, recipe.sources, recipe.mapping, "train")
    allowed = iter(range(30))

    def loss_until_killed(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return screener_loss(*arguments)

    monkeypatch.setattr(screener_training, "screener_loss", loss_until_killed)
    with pytest.raises(KeyboardInterrupt):
        screener_training.train_screener(recipe, examples, tmp_path)
    allowed = iter(range(15))  # enough only if it goes on from step 25
    resumed = screener_training.train_screener(recipe, examples, tmp_path)
    unbroken = screener_training.train_screener(recipe, examples, run / "run" / "work")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict())


def test_the_loss_is_silent_on_what_a_source_does_not_record():
    evidence = LabelMapping(MAPPING, "idrid").evidence(
        {"retinopathy_grade": "2", "macular_edema_risk": "0"}
    )
    logits = torch.zeros(1, 69, requires_grad=True)
    screener_loss(logits, *(torch.tensor(x)[None] for x in vars(evidence).values())).backward()
    classes, within = logits.grad[0, :30], logits.grad[0, 30:]
    assert classes[0] > 0 > classes[1]
    assert within[CONDITION_IDS.index("1.1")] > 0 > within[CONDITION_IDS.index("1.0")]
    assert not classes[2:].any()
    assert not within[CONDITION_IDS.index("2.0") :].any()


def test_sources_get_their_share_and_rare_labels_more_than_theirs():
    common, rare = (LabelMapping(MAPPING, "jsiec").evidence({"class_id": c}) for c in ("0.0", "4"))
    examples = [Example("", "a", rare)] + [Example("", "a", common)] * 9 + [Example("", "b", rare)]
    sources = {
        name: Source(share=share, resampling_power=0.5, credit="", terms="")
        for name, share in (("a", 0.8), ("b", 0.2))
    }
    counts = np.bincount(draw_examples(examples, sources, 1000, seed=0))
    assert (counts[0], counts[1:10].sum(), counts[10]) == pytest.approx((200, 600, 200), abs=5)
