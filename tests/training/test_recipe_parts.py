from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from retinakit import RetinakitError
from retinakit.datasets.targets import Target, Task
from retinakit.models.predictor import mean_logits
from retinakit.training.network import Network
from retinakit.training.recipe import Augmentation, Loss, read_recipe
from retinakit.training.supervised.batches import class_sizes, epoch_order, mixed
from retinakit.training.supervised.budget import schedule
from retinakit.training.supervised.member import rate_at
from retinakit.training.supervised.objective import Objective


def objective(task, truth, settings):
    target = Target(task, ("label",), tuple("abc"))
    return Objective(SimpleNamespace(target=target, truth=np.array(truth)), settings)


def test_cens_loss_is_the_papers_formula_and_unknown_cells_teach_nothing():
    truth = np.array([[1, 0, 0], [1, 1, np.nan], [1, 0, 1], [1, 0, 1]])
    cen = objective(Task.MULTILABEL, truth, read_recipe("cen").loss)
    logits = torch.linspace(-2, 2, 12).reshape(4, 3).requires_grad_()
    loss = cen.loss(logits, cen.targets(truth))
    soft, p = 0.9 * truth + 0.1 / 3, logits.detach().sigmoid().numpy()
    weights = 2.4 * (4 / np.array([4, 1, 2])) ** 0.11
    cells = -(weights**soft) * (soft * np.log(p) + (1 - soft) * np.log(1 - p))
    assert loss.item() == pytest.approx(np.nansum(cells) / 12, rel=1e-5)
    loss.backward()
    assert logits.grad[1, 2] == 0


def test_label_smoothing_is_pytorchs():
    truth, logits = np.array([0, 1, 2, 2]), torch.linspace(-2, 2, 12).reshape(4, 3)
    smooth = objective(Task.MULTICLASS, truth, Loss(smoothing=0.1))
    expected = cross_entropy(logits, torch.tensor(truth), label_smoothing=0.1)
    torch.testing.assert_close(smooth.loss(logits, smooth.targets(truth)), expected)


def test_a_far_grade_costs_more_than_a_near_one():
    graded = objective(Task.ORDINAL, [0, 1, 2], Loss(order_weight=1))
    lowest = graded.targets(np.array([0]))
    near, far = (graded.loss(torch.tensor([x]), lowest) for x in ([0, 3.0, 0], [0, 0, 3.0]))
    assert far > near


@pytest.mark.parametrize("power", [0, 0.68, 1])
def test_a_class_is_drawn_as_its_size_to_one_minus_the_power(power):
    sizes = np.array([9000, 900, 100])
    labels = np.repeat([0, 1, 2], sizes)
    order = epoch_order(class_sizes(np.eye(3, dtype=bool)[labels]), power, np.random.default_rng(0))
    shares = sizes ** (1 - power) / (sizes ** (1 - power)).sum()
    np.testing.assert_allclose(np.bincount(labels[order]) / len(labels), shares, atol=0.02)


def test_an_image_counts_as_its_rarest_label():
    positive = np.array([[1, 0], [1, 0], [1, 1], [0, 0], [0, 0]], bool)
    assert class_sizes(positive).tolist() == [3, 3, 1, 2, 2]


def test_a_mixed_image_keeps_the_share_that_its_label_does():
    pixels = torch.stack([torch.ones(16, 16, 3), torch.zeros(16, 16, 3)])
    results = [mixed(pixels, Augmentation(mixing=1), np.random.default_rng(n)) for n in range(20)]
    assert all(out[0].mean() == pytest.approx(share, abs=1e-5) for out, share in results)
    assert {len(out[0].unique()) for out, _ in results} == {1, 2}  # MixUp and CutMix


def test_retfounds_rate_rises_for_ten_epochs_and_falls_to_its_floor():
    stage = read_recipe("retfound").stages[0]
    plan = schedule(stage, 320, per_image=1, per_check=1, per_refit=1, seconds=np.inf)
    rates = [stage.learning_rate * rate_at(plan, step) for step in range(plan.steps)]
    assert (plan.steps, len(plan.checks), np.argmax(rates)) == (1000, 50, 200)
    assert (max(rates), rates[-1]) == pytest.approx((5e-4, 1e-6), rel=0.01)


def test_a_stage_shrinks_to_its_budget():
    stage = read_recipe("default").stages[0]
    costs = {"per_image": 0.3, "per_check": 20}
    plan = schedule(stage, 500, **costs, per_refit=50, seconds=300)
    assert 300 - 0.3 * stage.batch < plan.seconds <= 300 and max(plan.checks) == plan.steps
    too_dear = schedule(stage, 500, **costs, per_refit=200, seconds=300)
    assert plan.refits and not too_dear.refits and too_dear.steps > plan.steps
    assert schedule(stage, 500, **costs, per_refit=50, seconds=30) is None


def test_the_nine_model_recipe_probes_foundation_models_first():
    stages = read_recipe("nine-model").stages
    assert [x.epochs for x in stages if x.applies_to("vit_large_patch16_224.mae")] == [20, 15]
    assert [x.epochs for x in stages if x.applies_to("resnet50.a1_in1k")] == [60]


def test_a_frozen_encoder_keeps_its_batch_statistics():
    network = Network("test_resnet", 2, pretrained=False)
    network.freeze(".")
    before = network.encoder.bn1.running_mean.clone()
    network.train()(torch.rand(2, 32, 32, 3))
    assert torch.equal(network.encoder.bn1.running_mean, before)


def test_opinions_are_averaged_as_probabilities():
    logits = torch.linspace(-6, 9, 12).reshape(4, 3).double() ** 2 / 9 - 3
    soft, sigmoid = (torch.tensor(mean_logits(logits.numpy(), x)) for x in ("binary", "multilabel"))
    torch.testing.assert_close(soft.softmax(0), logits.softmax(1).mean(0))
    torch.testing.assert_close(sigmoid.sigmoid(), logits.sigmoid().mean(0))


def test_a_mistake_in_a_recipe_is_named(tmp_path):
    (tmp_path / "a.toml").write_text('name = "a"\nbackbones = ["b"]\n[images]\nveiws = "six"\n')
    with pytest.raises(RetinakitError, match=r"images\.veiws"):
        read_recipe(tmp_path / "a.toml")
    with pytest.raises(RetinakitError, match="minutes"):
        read_recipe("default", minutes=-1)
    with pytest.raises(RetinakitError, match="no use for --mapping"):
        read_recipe("default", mapping="a.csv")
