from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import retinakit
from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.mapping import LabelMapping
from retinakit.datasets.sources import Example
from retinakit.imaging.contrast import enhance
from retinakit.imaging.crop import load_field
from retinakit.models.card import Card
from retinakit.models.runner import Runner
from retinakit.screening.lesions import BRIGHT
from retinakit.training.crops import cached_crops
from retinakit.training.recipe import Source, read_recipe
from retinakit.training.screener import encoder as screener_training
from retinakit.training.screener.judgement import fit_fusion
from retinakit.training.screener.loss import screener_loss
from retinakit.training.screener.sampling import draw_examples
from retinakit.workflows.screener.train import examples_of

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
readout_samples = 6
sizes = {{ first_look = 64, second_look = 96, lesions = 160 }}
rounds = [{{ phases = [{{ sizes = [64, 96], steps = 40 }}], shaded = false }}]
lesions = {{ rounds = [[25, 1e-2], [3, 1e-3]], layers.jsiec = [["bleeds"], ["deposits"]] }}
disc = {{ views = 2, steps = 20, masks.jsiec = "disc" }}
sources.jsiec = {{ shares = [1], credit = "a | test", terms = "CC0", oedema = ["class_id", "20"] }}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, example_photo):
    folder = tmp_path_factory.mktemp("screener")
    (source := folder / "jsiec").mkdir()
    deposit, disc = np.zeros((2, 200, 200), np.uint8)
    deposit[50:150, 60:150], disc[78:105, 20:45] = 255, 255
    Image.fromarray(deposit).save(source / "deposit.png")
    Image.fromarray(disc).save(source / "disc.png")
    lines = ["image,split,class_id,eye,age,bleeds,deposits,disc"]
    for number, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2):
        rgb = np.array(Image.open(example_photo).resize((200 + number,) * 2))
        if number % 2:
            rgb[50:150, 60:150] = (230, 220, 90)
        Image.fromarray(rgb).save(source / f"{number}.png")
        label, mask = ("20", "deposit.png") if number % 2 else ("0.0", "")
        lines.append(f"{number}.png,{split},{label},left,{50 + number},,{mask},disc.png")
    (source / "labels.csv").write_text("\n".join(lines))
    (folder / "tiny.toml").write_text(RECIPE)
    retinakit.train(folder, out=folder / "run", recipe=folder / "tiny.toml")
    return folder


def test_a_recipe_gives_a_screener_that_has_learnt(run):
    card = Card.read(run / "run" / "model")
    assert (card.training_data["jsiec"].images, card.training_cases["20"]) == (4, 2)
    assert card.figures["test"]["naming"]["jsiec"]["Top-1"] == 1
    screener = retinakit.Screener(run / "run" / "model")
    assert [finding.id for finding in screener.screen(run / "jsiec" / "7.png").findings] == ["20"]
    lesions = screener.looks.first(load_field(run / "jsiec" / "7.png", 160).square).lesions
    assert lesions[BRIGHT, 12:28, 14:28].mean() > lesions[BRIGHT, :8].mean() + 1


def test_the_model_card_gives_what_evaluate_gives(run, tmp_path):
    page = (run / "run" / "model-card.md").read_text()
    assert r"| jsiec | 4 | a \| test | CC0 |" in page
    assert "| 20 Massive hard exudates † | 2 | 1 |" in page
    assert "| Age 50 to 59 | 1 | 1 |" in page
    table = run / "run" / "test" / "jsiec-39.csv"
    accuracy = retinakit.evaluate(table, out=tmp_path).models["jsiec-39"].main.summary.overall
    assert f"| jsiec | 2 | {accuracy['accuracy']} |" in page


def test_int8_follows_float32_and_maps_average_to_their_logits(run):
    pixels = enhance(load_field(run / "jsiec" / "5.png", 64).square)
    rounded, exact = (
        Runner(folder, Card.read(folder).graphs["encoder"], concurrent=False)(pixels)
        for folder in (run / "run" / "model", run / "run" / "work" / "float32")
    )
    assert 0 < np.abs(rounded.logits - exact.logits).max() < 0.1
    assert exact.maps.mean(axis=(1, 2)) == pytest.approx(exact.logits, abs=1e-3)


def test_the_finished_model_has_known_outputs_for_its_self_test(run):
    model = run / "run" / "model"
    known = (model / "selftest.json").read_text()
    assert all(graph.sha256 in known for graph in Card.read(model).graphs.values())


def test_lesion_clues_are_weighed_by_what_they_tell():
    rng, mapping = np.random.default_rng(0), LabelMapping(MAPPING, "jsiec")
    sick = np.arange(80) % 2
    evidence = [mapping.evidence({"class_id": "1.0" if x else "0.0"}) for x in sick]
    clues = [{"red": x + rng.normal(0, 0.3), "bright": rng.normal()} for x in sick]
    seen = [SimpleNamespace(logits=np.zeros(69, np.float32), clues=x) for x in clues]
    terms = fit_fusion(seen, evidence).terms
    assert terms[1]["red"] > 1 and terms[0]["red"] < -1
    assert abs(terms[1]["bright"]) < 0.4


def test_a_killed_run_resumes_to_the_same_weights(run, tmp_path, monkeypatch):
    recipe = read_recipe(run / "tiny.toml")
    examples = examples_of(run, recipe, "train")
    crops = cached_crops([example.path for example in examples], 160, tmp_path)
    allowed = iter(range(30))

    def loss_until_killed(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return screener_loss(*arguments)

    monkeypatch.setattr(screener_training, "screener_loss", loss_until_killed)
    with pytest.raises(KeyboardInterrupt):
        screener_training.train_encoder(recipe, examples, crops, tmp_path)
    allowed = iter(range(15))  # enough only if it goes on from step 25
    resumed = screener_training.train_encoder(recipe, examples, crops, tmp_path)
    unbroken = screener_training.train_encoder(recipe, examples, crops, run / "run" / "work")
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
        name: Source(shares=[share], resampling_power=0.5, credit="", terms="")
        for name, share in (("a", 0.8), ("b", 0.2))
    }
    counts = np.bincount(draw_examples(examples, sources, 1000, seed=0))
    assert (counts[0], counts[1:10].sum(), counts[10]) == pytest.approx((200, 600, 200), abs=5)
