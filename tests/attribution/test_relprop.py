import copy

import pytest
import torch
from timm.layers import SwiGLU
from torch import nn

from retinakit.attribution.choices import UnfitMethodError
from retinakit.attribution.recording import recorded
from retinakit.attribution.relevance import through_linear, through_product, through_sum
from retinakit.attribution.relprop import Relprop, through_block
from tests.attribution.spots import KINDS, photograph, tensor, untrained

PIXELS = tensor(photograph({"blue": (0.3, 0.4), "green": (0.7, 0.6)}))
BLUE = torch.tensor([1.0, 0.0])


def three_blocks(kind):
    return untrained("test_vit", **KINDS[kind][1] | {"depth": 3}).requires_grad_(False)


def drawn(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]


def test_the_linear_rule_shares_by_positive_products():
    relevance, inputs, weight = drawn(3, 12, (3, 12))
    products = (weight * inputs).clamp(min=0)
    expected = sum(r * row / row.sum() for r, row in zip(relevance, products, strict=True))
    torch.testing.assert_close(through_linear(relevance, inputs, weight), expected)


def test_the_product_rule_gives_each_factor_half_of_each_term():
    relevance, left, right = drawn((2, 4), (2, 3), (3, 4))
    terms = left[:, :, None] * right[None]
    halves = terms / terms.sum(dim=1, keepdim=True) * relevance[:, None] / 2
    expected = halves.sum(dim=2), halves.sum(dim=0)
    torch.testing.assert_close(through_product(relevance, left, right), expected)


def test_the_sum_rule_reins_in_opposed_terms():
    # Plain shares would be 3 and -2.
    shares = through_sum(torch.tensor([1.0]), torch.tensor([3.0]), torch.tensor([-2.0]))
    assert [float(x) for x in shares] == pytest.approx([0.6, 0.4])


def test_a_zero_denominator_gives_no_relevance():
    assert not through_linear(torch.ones(2), torch.zeros(3), torch.ones(2, 3)).any()


@pytest.mark.parametrize("kind", ["token", "pooled", "registers"])
def test_every_block_conserves_relevance(kind):
    network = three_blocks(kind).double()
    Relprop(network)
    with recorded(network.modules()) as calls:
        network(PIXELS[None].double())
    relevance = calls[network.encoder.norm].input.abs()
    relevance /= relevance.sum()
    for block in reversed(network.encoder.blocks):
        relevance, _ = through_block(relevance, block, calls)
        assert float(relevance.sum()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("kind", "rows"), [("token", slice(0, 1)), ("pooled", slice(1, None))])
def test_the_map_is_the_rollout_of_relevance_and_not_of_attention(kind, rows):
    network = three_blocks(kind)
    relprop = Relprop(network)
    with recorded(network.modules()) as calls:
        score = network(PIXELS[None].clone().requires_grad_())[0, 0]
    attentions = [calls[block.attn.attn_drop].output for block in network.encoder.blocks]
    gradients, identity = torch.autograd.grad(score, attentions), torch.eye(37).double()

    def rollout(weights):
        product = identity
        for gradient, weight in zip(gradients, weights, strict=True):
            product = (identity + (gradient * weight)[0].clamp(min=0).mean(dim=0)) @ product
        grid = (product - identity)[rows, 1:].mean(dim=0).reshape(6, 6).detach().float()
        return grid / grid.max()

    found = relprop(PIXELS, BLUE)
    found /= found.max()
    torch.testing.assert_close(found, rollout(relprop.attention_relevances(calls, BLUE)))
    assert not torch.allclose(found, rollout(attentions), atol=0.01)


def test_layer_scale_counts_as_part_of_the_layer_before_it():
    scaled = three_blocks("registers")
    for name, parameter in scaled.named_parameters():
        if name.endswith("gamma"):
            parameter.normal_()  # DINOv2's have both signs
    folded = copy.deepcopy(scaled)
    for block in folded.encoder.blocks:
        for linear, name in ((block.attn.proj, "ls1"), (block.mlp.fc2, "ls2")):
            linear.weight *= getattr(block, name).gamma[:, None]
            linear.bias *= getattr(block, name).gamma
            setattr(block, name, nn.Identity())
    first, second = (Relprop(network)(PIXELS, BLUE) for network in (scaled, folded))
    assert first.shape == (6, 6)
    torch.testing.assert_close(first / first.max(), second / second.max(), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("architecture", "options", "cause"),
    [
        ("test_resnet", {}, "not a plain vision transformer"),
        ("test_vit", KINDS["token"][1] | {"global_pool": "map"}, "pools by 'map'"),
        ("test_vit", KINDS["token"][1] | {"mlp_layer": SwiGLU}, "gated"),
    ],
)
def test_what_the_rules_do_not_cover_is_refused(architecture, options, cause):
    with pytest.raises(UnfitMethodError, match=f"{cause}.*grad-cam"):
        Relprop(untrained(architecture, **options))
