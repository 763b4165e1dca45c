import numpy as np
import pytest
import torch
from PIL import Image

import retinakit
from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.mapping import LabelMapping
from retinakit.datasets.sources import Example
from retinakit.imaging.crop import load_field
from retinakit.models.card import Card
from retinakit.models.runner import Runner
from retinakit.training.backbones.catalogue import rebuild_network
from retinakit.training.crops import cached_crops
from retinakit.training.recipe import ScreenerSource, read_recipe
from retinakit.training.screener import fitting
from retinakit.training.screener.annotations import annotate
from retinakit.training.screener.loss import diagnosis_loss, screener_loss
from retinakit.training.screener.sampling import draw_examples
from retinakit.workflows.screener.train import examples_of, starting_network
from tests.training.tiny_screener import ARCHITECTURE, write_tiny_screener

MAPPING = read_recipe("bundled").mapping
RECIPE = f"""
task = "screening"
name = "tiny"
backbone = "{ARCHITECTURE}"
pretrained = false
teacher = 'TEACHER'
mapping = '{MAPPING}'
size = 128
steps = 120
referral_sensitivity = 0.9
history = "It began from nothing."
optimisation = {{ batch = 6, learning_rate = 4e-3, head_learning_rate = 2e-2, drop_path = 0.1 }}

[sources.jsiec]
share = 1
credit = "a | test"
terms = "CC0"
columns.oedema = ["class_id", "20"]
columns.masks = {{ red = ["bleeds"], bright = ["deposits"], disc = ["disc"] }}
columns.landmarks = "landmarks.csv"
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
    foveae = "".join(f"{number},0.5,0.5\n" for number in range(8))
    (source / "landmarks.csv").write_text(f"name,fovea_x,fovea_y\n{foveae}")
    teacher = write_tiny_screener(folder / "teacher")
    (folder / "tiny.toml").write_text(RECIPE.replace("TEACHER", str(teacher)))
    retinakit.train(folder, out=folder / "run", recipe=folder / "tiny.toml")
    return folder


def test_a_recipe_gives_a_screener_that_has_learnt(run):
    card = Card.read(run / "run" / "model")
    assert (card.training_data["jsiec"].images, card.training_cases["20"]) == (4, 2)
    screener = retinakit.Screener(run / "run" / "model")
    assert screener.screen(run / "jsiec" / "6.png").p_referable < 0.3
    assert [finding.id for finding in screener.screen(run / "jsiec" / "7.png").findings] == ["20"]
    _, bright = screener.network(load_field(run / "jsiec" / "7.png", 128).square).lesions
    assert bright[5:11, 6:11].mean() > bright[:3].mean() + 1


def test_the_model_card_gives_what_evaluate_gives(run, tmp_path):
    page = (run / "run" / "model-card.md").read_text()
    assert r"| jsiec | 4 | a \| test | CC0 |" in page
    assert "| 20 Massive hard exudates † | 2 | 1 |" in page
    assert "It began from nothing." in page
    assert "| Age 50 to 59 | 1 | 1 |" in page
    table = run / "run" / "test" / "jsiec-39.csv"
    accuracy = retinakit.evaluate(table, out=tmp_path).models["jsiec-39"].main.summary.overall
    assert f"| jsiec | 2 | {accuracy['accuracy']} |" in page


def test_the_graph_is_the_network_and_its_maps_average_to_their_logits(run):
    model = run / "run" / "model"
    pixels = load_field(run / "jsiec" / "5.png", 128).square.astype(np.float32)
    outputs = Runner(model, Card.read(model).graphs["encoder"], concurrent=False)(pixels)
    logits = rebuild_network(model)(torch.from_numpy(pixels)[None])[0].detach().numpy()
    assert outputs.logits == pytest.approx(logits, abs=1e-3)
    assert outputs.maps.mean(axis=(1, 2)) == pytest.approx(outputs.logits, abs=1e-3)


def test_training_can_go_on_from_a_screener(run):
    model = run / "run" / "model"
    network, _ = starting_network(read_recipe(run / "tiny.toml", backbone=str(model)))
    torch.testing.assert_close(network.state_dict(), rebuild_network(model).state_dict())


def test_the_finished_model_has_known_outputs_for_its_self_test(run):
    model = run / "run" / "model"
    known = (model / "selftest.json").read_text()
    assert all(graph.sha256 in known for graph in Card.read(model).graphs.values())


def test_a_killed_run_resumes_to_the_same_weights(run, tmp_path_factory, monkeypatch):
    recipe = read_recipe(run / "tiny.toml", steps=28, size=64)
    examples = examples_of(run, recipe, "train")
    crops = cached_crops([example.path for example in examples], 64, tmp_path_factory.mktemp("a"))

    def train(work, steps_allowed):
        allowed = iter(range(steps_allowed))

        def loss_until_killed(*arguments):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return screener_loss(*arguments)

        monkeypatch.setattr(fitting, "screener_loss", loss_until_killed)
        network, _ = starting_network(recipe)
        fitting.fit_screener(
            network, recipe, examples, crops, annotate(examples, crops, None), work
        )
        return network.state_dict()

    work = tmp_path_factory.mktemp("killed")
    with pytest.raises(KeyboardInterrupt):
        train(work, 27)
    resumed = train(work, 3)  # enough only if it goes on from step 25
    torch.testing.assert_close(resumed, train(tmp_path_factory.mktemp("unbroken"), 28))


def test_the_loss_is_silent_on_what_a_source_does_not_record():
    evidence = LabelMapping(MAPPING, "idrid").evidence(
        {"retinopathy_grade": "2", "macular_edema_risk": "0"}
    )
    logits = torch.zeros(1, 69, requires_grad=True)
    diagnosis_loss(logits, *(torch.tensor(x)[None] for x in vars(evidence).values())).backward()
    classes, within = logits.grad[0, :30], logits.grad[0, 30:]
    assert classes[0] > 0 > classes[1]
    assert within[CONDITION_IDS.index("1.1")] > 0 > within[CONDITION_IDS.index("1.0")]
    assert not classes[2:].any()
    assert not within[CONDITION_IDS.index("2.0") :].any()


def test_sources_get_their_share_and_rare_labels_more_than_theirs():
    common, rare = (LabelMapping(MAPPING, "jsiec").evidence({"class_id": c}) for c in ("0.0", "4"))
    examples = [Example("", "a", rare)] + [Example("", "a", common)] * 9 + [Example("", "b", rare)]
    sources = {
        name: ScreenerSource(share=share, resampling_power=0.5, credit="", terms="")
        for name, share in (("a", 0.8), ("b", 0.2))
    }
    counts = np.bincount(draw_examples(examples, sources, 1000, seed=0))
    assert (counts[0], counts[1:10].sum(), counts[10]) == pytest.approx((200, 600, 200), abs=5)
