import math
from itertools import islice

import numpy as np
import pytest

pytest.importorskip("torch")

import timm
import torch

from retinakit import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.loop import fit
from retinakit.training.pretraining.batches import UnlabelledBatches
from retinakit.training.pretraining.cost import Memory
from retinakit.training.pretraining.monitor import MonitorSample, effective_rank, spread
from retinakit.training.pretraining.pictures import PictureCache, packed
from retinakit.training.pretraining.plan import Planner
from retinakit.training.pretraining.recipe import read_pretraining_recipe
from retinakit.training.pretraining.session import Session, build_method, starting_backbone
from retinakit.training.pretraining.views import RandomViews, random_box
from tests.training.toy import KINDS, photograph
from tests.training.toy_pretraining import METHODS, tiny

AMPLE, HOW = Memory(free=10**12, fixed=0), Preprocessing(size=48, method="field")


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    store, rng = (
        PictureCache(tmp_path_factory.mktemp("cache") / "pictures"),
        np.random.default_rng(0),
    )
    keys = [bytes([n]) for n in range(16)]
    assert not any(store.numbers(keys))
    store.add((key, packed(photograph(KINDS[key[0] % 3], rng, 56))) for key in keys)
    return store, np.array(store.numbers(keys))


def session_of(recipe, pictures, folder):
    method = build_method(starting_backbone(recipe), recipe, HOW)
    plan = Planner(recipe, AMPLE, method.compares_images).plan(16)
    session = Session(method, recipe, plan, *pictures, folder / "checkpoint.pt", 1000)
    return method, session, UnlabelledBatches(*pictures, method.views, plan, seed=0)


@pytest.mark.parametrize("name", METHODS)
def test_each_method_learns_a_batch_by_heart(name, pictures, tmp_path):
    recipe = tiny(name, epochs=8, full_batch=8 if name == "mae" else None)
    method, session, batches = session_of(recipe, pictures, tmp_path)
    batch = batches(0)
    losses = [loss for _, loss in session.steps(lambda n: batch | {"step": torch.tensor(n)})]
    assert losses[-1] < losses[0]
    assert losses[-1] < (method.collapsed_loss(8) or 1)


@pytest.mark.parametrize("name", ["simclr", "moco"])
def test_identical_answers_give_the_collapsed_loss(name, pictures, tmp_path):
    method, _, batches = session_of(tiny(name), pictures, tmp_path)
    loss = method.eval()({"large": torch.zeros_like(batches(0)["large"])})
    assert loss.item() == pytest.approx(method.collapsed_loss(8), abs=1e-4)


def test_dino_keeps_a_teacher_that_trails_its_student(pictures, tmp_path):
    method, session, batches = session_of(tiny("dino", epochs=100), pictures, tmp_path)
    kept, student = method.network.encoder.cls_token, method.student[0].cls_token
    prototypes = method.student[1].last_layer.weight_v
    start, held, steps = kept.clone(), prototypes.clone(), session.steps(batches)
    next(steps)
    # Over 200 steps, the teacher remembers 20.
    assert not torch.equal(student, start)
    torch.testing.assert_close(kept, 0.95 * start + 0.05 * student, atol=1e-9, rtol=1e-5)
    assert torch.equal(prototypes, held)
    next(steps), next(steps)
    assert not torch.equal(prototypes, held)


def test_a_pretrained_encoder_waits_for_its_new_decoder(pictures, tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda x, **k: create(x, **k | {"pretrained": False}))
    method, session, batches = session_of(tiny(pretrained=True, epochs=100), pictures, tmp_path)
    weight = method.network.encoder.patch_embed.proj.weight
    start = weight.clone()
    unchanged = [torch.equal(weight, start) for _ in islice(session.steps(batches), 3)]
    assert unchanged == [True, True, False]


def test_swavs_prototypes_stay_on_the_sphere(pictures, tmp_path):
    method, session, batches = session_of(tiny("swav"), pictures, tmp_path)
    start = method.prototypes.heads[0].weight.clone()
    list(session.steps(batches))
    assert not torch.allclose(method.prototypes.heads[0].weight, start)
    torch.testing.assert_close(method.prototypes.heads[0].weight.norm(dim=1), torch.ones(16))


def test_passes_and_loaders_do_not_change_training(tmp_path):
    inputs = torch.randn(24, 3, generator=torch.Generator().manual_seed(0))

    def losses(passes, loaders):
        torch.manual_seed(0)
        network = torch.nn.Linear(3, 1)
        steps = fit(
            network,
            torch.optim.SGD(network.parameters(), 0.1),
            batch_at=lambda number: {"x": inputs.split(8 // passes)[number]},
            loss_of=lambda model, batch: model(batch["x"]).square().mean(),
            rate_at=lambda _: 1.0,
            steps=3,
            checkpoint=tmp_path / f"{passes}-{loaders}.pt",
            seed=0,
            passes=passes,
            loaders=loaders,
        )
        return [loss for _, loss in steps]

    assert losses(4, 0) == pytest.approx(losses(1, 0))
    assert losses(4, 1) == pytest.approx(losses(1, 1))
    assert losses(2, 1) == losses(2, 0)


def test_a_million_images_get_retfounds_schedule_in_passes_that_fit():
    recipe, memory = read_pretraining_recipe({}), Memory(free=1100, fixed=500, per_image=10)
    plan = Planner(recipe, memory, False, processes=8, on_cpu=False).plan(1_000_000)
    assert (plan.batch, plan.learning_rate, plan.passes, plan.at_once) == (1792, 1e-3, 4, 56)
    assert (plan.steps, plan.warm_up) == (800 * 558, 15 * 558)
    small = Planner(recipe, AMPLE, False).plan(1000)
    assert (small.batch, small.at_once) == (32, 16)
    assert small.learning_rate == pytest.approx(1e-3 * math.sqrt(32 / 1792))


def test_lars_is_kept_for_large_batches():
    planner = Planner(read_pretraining_recipe({"method": "SimCLR"}), AMPLE, True)
    plans = [planner.plan(images) for images in (1_000_000, 1024)]
    assert [(x.optimizer, x.learning_rate) for x in plans] == [("lars", 4.8), ("adamw", 5e-4)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": Memory(10**9, 10**9, 10**8)}, "1.8 GB more memory, and 1.0 GB is free"),
        ({"memory": Memory(100, 0, 20), "accumulate": 1}, "Raise --accumulate"),
        ({"processes": 3}, "a multiple of 3"),
        ({"accumulate": 8}, "two images to compare"),
    ],
)
def test_an_impossible_plan_is_refused(options, message):
    with pytest.raises(RetinakitError, match=message):
        Planner(tiny("simclr"), **{"memory": AMPLE, "compares_images": True} | options).plan(16)


def test_crops_have_the_asked_area_and_stay_inside():
    rng = np.random.default_rng(0)
    left, top, right, bottom = np.array([random_box(100, (0.2, 1), rng) for _ in range(500)]).T
    areas, shapes = (right - left) * (bottom - top) / 100**2, (right - left) / (bottom - top)
    assert np.quantile(areas, [0, 0.5, 1]) == pytest.approx([0.2, 0.6, 1], abs=0.03)
    assert (shapes.min(), shapes.max()) == pytest.approx((3 / 4, 4 / 3), abs=0.02)
    assert min(left.min(), top.min()) >= 0
    assert max(right.max(), bottom.max()) <= 100


def test_views_depend_on_their_seed_alone(pictures):
    views, jpegs = RandomViews(tiny("dino").views, HOW, 2, 16), pictures[0].jpegs([1, 1, 1])
    batch = views.batch(jpegs, [[1], [2], [1]])
    assert (batch["large"].shape, batch["small"].shape) == ((3, 2, 48, 48, 3), (3, 2, 16, 16, 3))
    assert torch.equal(batch["large"][0], batch["large"][2])
    assert not torch.equal(batch["large"][0], batch["large"][1])
    assert not torch.equal(*batch["large"][0])


def test_the_monitor_sees_collapse_and_ignores_a_patients_other_eye():
    on_a_line = 5 + np.outer(np.arange(20), np.arange(8))
    assert (effective_rank(on_a_line), effective_rank(np.eye(8))) == pytest.approx((1, 7))
    assert (spread(np.ones((20, 8))), spread(np.array([[3, 0], [-1, 0]]))) == pytest.approx((0, 1))
    patients, rng = np.arange(200) // 2, np.random.default_rng(0)
    labels, looks = patients % 2, rng.normal(size=(100, 64))[patients]

    def accuracy(features, groups):
        sample = MonitorSample([], list(map(str, labels)), list(groups))
        return sample.figures(features)["neighbour_accuracy"]

    assert accuracy(looks, range(200)) == 1
    assert accuracy(looks, patients) < 0.65
    assert accuracy(looks + 3 * labels[:, None], patients) == 1
