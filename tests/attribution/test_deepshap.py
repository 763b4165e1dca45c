import pytest
import torch
from captum.attr import DeepLift
from torch import nn
from torch.nn import functional

from retinakit.attribution.choices import UnfitMethodError
from retinakit.attribution.deepshap import deep_shap
from retinakit.attribution.methods import attributor
from tests.attribution.spots import KINDS, SIZE, untrained

READOUT = torch.tensor([0.0, 1.0])


class Small(nn.Module):
    def __init__(self, middle):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.middle, self.last = nn.Conv2d(3, 4, 3), middle, nn.Linear(4, 2)
        self.requires_grad_(False)

    def forward(self, pixels):
        return self.last(self.middle(self.first(pixels.permute(0, 3, 1, 2))).mean(dim=(2, 3)))


def pair(size=10, scale=1):
    return scale * torch.rand(2, size, size, 3, generator=torch.Generator().manual_seed(1))


def assert_adds_up(network, both):
    own, other = (network(both) @ READOUT).tolist()
    shares = deep_shap(network, both[0], READOUT, both[1])
    assert float(shares.sum()) == pytest.approx(own - other, rel=2e-3, abs=1e-6)


def in_place_and_unnamed(x):
    x.relu_()
    functional.hardtanh(x, 0, 0.2, inplace=True)
    return x


_REUSED = nn.ReLU()
MIDDLES = {
    "a reused module": lambda x: _REUSED(0.1 - _REUSED(x)),
    "functional": lambda x: functional.gelu(3 * torch.relu(x) - 1),
    "in place": in_place_and_unnamed,
    "overlapping max pooling": lambda x: functional.max_pool2d(x, 3, 1, 1),
    "a gate": lambda x: x * (9 * x.mean(dim=(2, 3), keepdim=True)).sigmoid(),
    "a square": lambda x: x * x,
}


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_shares_add_up_through(middle):
    assert_adds_up(Small(middle), pair())


@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet"])
def test_shares_add_up_in_timms_networks(architecture):
    assert_adds_up(untrained(architecture).requires_grad_(False), pair(SIZE, 255))


@pytest.mark.slow
@pytest.mark.parametrize(
    "architecture",
    [
        *("resnet50", "densenet121", "vgg11", "efficientnet_b0", "mobilenetv3_small_100"),
        *("inception_v3", "legacy_xception", "inception_resnet_v2"),
    ],
)
def test_shares_add_up_in_full_size_networks(architecture):
    network = untrained(architecture).requires_grad_(False)
    with torch.no_grad():  # unfitted batch norms would let the values run away
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.train().momentum = 1
        network(torch.cat([pair(128, 255), pair(128, 100)]))
    assert_adds_up(network.eval(), pair(128, 255))


@pytest.mark.filterwarnings("ignore:Setting forward")
def test_it_agrees_with_captum_where_captums_hooks_suffice():
    middle = nn.Sequential()
    for layer in (nn.ReLU(), nn.MaxPool2d(2), nn.Tanh()):
        middle.extend([layer, nn.Conv2d(4, 4, 1)])
    network, (own, other) = Small(middle), pair()
    expected = DeepLift(network).attribute(own[None].requires_grad_(), other[None], target=1)
    torch.testing.assert_close(
        deep_shap(network, own, READOUT, other), expected[0].sum(dim=-1), atol=1e-7, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("middle", "named"),
    [
        (lambda x: x.softmax(dim=1), "softmax"),
        (lambda x: x @ x, "matmul"),
        (lambda x: x / (x + 9), "div"),
        (lambda x: functional.group_norm(x, 2), "group_norm"),
    ],
)
def test_an_operation_without_a_rule_is_named(middle, named):
    own, other = pair()
    with pytest.raises(UnfitMethodError, match=f"{named}.*expected-gradients"):
        deep_shap(Small(middle), own, READOUT, other)


@pytest.mark.parametrize(("architecture", "options"), [("test_convnext", {}), KINDS["token"]])
def test_layer_norm_is_refused_before_any_photograph(architecture, options):
    with pytest.raises(UnfitMethodError, match=r"layer_norm.*expected-gradients"):
        attributor("deepshap", untrained(architecture, **options), SIZE, steps=8)
