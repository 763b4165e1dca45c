import copy

import numpy as np
import pytest
import torch

from retinakit.attribution.cam import ModifiedCam, grad_cam
from retinakit.attribution.choices import UnfitMethodError
from retinakit.attribution.expected_gradients import path_gradients
from retinakit.attribution.methods import attributor
from retinakit.attribution.references import background_references, blurred_references
from retinakit.imaging.preprocessing import Preprocessing
from tests.attribution.spots import SIZE, SPOTS, peak, photograph, tensor, trained, untrained

PICTURE = photograph(SPOTS)
FIELD = Preprocessing(size=SIZE, method="field")
REFERENCES = [tensor(photograph({}))]
BLUE, GREEN = torch.eye(2)

every_method = pytest.mark.parametrize(
    ("method", "kind"),
    [
        *((x, "resnet") for x in ("cam", "grad-cam", "deepshap", "expected-gradients")),
        *(("relprop", x) for x in ("token", "pooled", "registers")),
        ("grad-cam", "token"),
        ("expected-gradients", "token"),
    ],
)


def shares(method, network, readout):
    attribute = attributor(method, network, SIZE, steps=8)
    return attribute(tensor(PICTURE), readout, REFERENCES).detach().numpy()


@every_method
def test_each_class_gets_a_map_of_its_own_spot(method, kind):
    for readout, centre in zip((BLUE, GREEN), SPOTS.values(), strict=True):
        found = peak(shares(method, trained(kind), readout)) / SIZE
        assert np.hypot(*(found - centre)) < 0.2


@every_method
def test_maps_change_when_the_encoders_weights_are_shuffled(method, kind):
    network, generator = copy.deepcopy(trained(kind)), torch.Generator().manual_seed(0)
    before, correlations = shares(method, network, BLUE), []
    for _ in range(3):
        for weight in network.encoder.parameters():
            order = torch.randperm(weight.numel(), generator=generator)
            weight.data = weight.data.flatten()[order].reshape(weight.shape)
        after = shares(method, network, BLUE)
        correlations.append(np.corrcoef(before.ravel(), after.ravel())[0, 1] if after.std() else 0)
    assert np.mean(correlations) < 0.5


@every_method
def test_deleting_marked_regions_lowers_the_score_faster_than_random_ones(method, kind):
    network, rng = trained(kind), np.random.default_rng(0)

    def mean_score(marks):  # with the highest 2, 4 and 8 of 36 blocks painted over
        ranks = (-marks).ravel().argsort().argsort().reshape(6, 6).repeat(8, 0).repeat(8, 1)
        deleted = [np.where(ranks[..., None] < n, photograph({}), PICTURE) for n in (2, 4, 8)]
        return float(network(tensor(np.stack(deleted)))[:, 0].mean())

    marked = mean_score(shares(method, network, BLUE).reshape(6, 8, 6, 8).sum(axis=(1, 3)))
    assert marked < np.mean([mean_score(rng.random(36)) for _ in range(10)]) - 1


def test_modified_cam_is_cens_formula():
    network, pixels = trained("resnet"), tensor(PICTURE)
    features, weights = network.feature_maps(pixels[None])[0], network.head.weight[1]
    assert (weights < 0).any()
    expected = sum(max(0, w) * plane for w, plane in zip(weights, features, strict=True)).relu()
    torch.testing.assert_close(ModifiedCam(network, SIZE)(pixels, GREEN), expected)


def test_grad_cam_is_plain_cam_under_a_pooled_linear_head():
    network, pixels = trained("resnet"), tensor(PICTURE)
    plain = torch.einsum("k,khw->hw", network.head.weight[0], network.feature_maps(pixels[None])[0])
    torch.testing.assert_close(grad_cam(network, pixels, BLUE), plain.relu())


def test_grad_cam_reads_a_swins_channels_last_grid():
    options = {"img_size": SIZE, "embed_dim": 8, "depths": (1, 1), "num_heads": (1, 1)}
    network = untrained("swin_tiny_patch4_window7_224", window_size=3, **options)
    grid = grad_cam(network.requires_grad_(False), tensor(PICTURE), BLUE)
    assert grid.shape == (6, 6) and grid.max() > 0


def test_cam_is_refused_for_a_class_token():
    with pytest.raises(UnfitMethodError, match="grad-cam"):
        attributor("cam", trained("token"), SIZE, steps=8)


@pytest.mark.parametrize("kind", ["resnet", "token"])
def test_expected_gradients_add_up_given_enough_steps(kind):
    network, pair = trained(kind), [tensor(PICTURE), *REFERENCES]
    own, other = network(torch.stack(pair))[:, 0].tolist()
    total = path_gradients(network, pair[0], BLUE, pair[1], steps=48).sum()
    assert float(total) == pytest.approx(own - other, rel=0.02)


def test_blurred_references_keep_the_surround_and_lose_the_spots():
    references = blurred_references(picture := photograph(SPOTS, 128), FIELD)
    assert all(not each[~picture.any(axis=-1)].any() for each in references)
    assert references[-1][..., 2].max() < 0.6 * picture[..., 2].max()


def test_every_eighth_background_picture_is_black():
    squares = background_references([PICTURE] * 16, FIELD)
    assert [place for place, square in enumerate(squares) if not square.any()] == [7, 15]
