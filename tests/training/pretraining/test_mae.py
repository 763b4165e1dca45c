import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from retinakit import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.backbones.catalogue import Backbone, find_backbone
from retinakit.training.pretraining.recipe import read_pretraining_recipe
from retinakit.training.pretraining.session import build_method, starting_backbone
from tests.training.toy_pretraining import tiny


def autoencoder(recipe, backbone=None, method="field"):
    how = Preprocessing(size=recipe.size or 224, method=method)
    return build_method(backbone or starting_backbone(recipe), recipe, how).eval()


def batch_of(photo, size, patches):
    square = Preprocessing(size=size, method="field").square(photo)
    noise = np.random.default_rng(0).random((2, patches), np.float32)
    pixels = np.stack([square, square[::-1]])[:, None]
    return {"large": torch.tensor(pixels), "noise": torch.tensor(noise)}


@torch.no_grad()
def gaps(name, reference, photo, *, normalised):
    """Our loss over theirs less 1, and the largest difference between reconstructions."""
    size = reference.config.image_size
    ours = autoencoder(
        read_pretraining_recipe({"backbone": name, "size": size, "normalised_targets": normalised})
    )
    batch = batch_of(photo, size, ours.views.patches)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    images = ((batch["large"][:, 0] / 255 - mean) / deviation).permute(0, 3, 1, 2)
    reference.config.norm_pix_loss = normalised
    theirs = reference.eval()(images, noise=batch["noise"])
    shown, _ = ours.split(batch["noise"])
    assert not theirs.mask.gather(1, shown).any()
    difference = ours.guess(ours.normalised(batch["large"]), shown) - theirs.logits
    return abs(ours(batch) / theirs.loss - 1).item(), difference.abs().max().item()


def test_loss_and_reconstruction_match_transformers(tmp_path, example_photo):
    transformers = pytest.importorskip("transformers")
    config = transformers.ViTMAEConfig(
        image_size=48, patch_size=8, hidden_size=48, num_hidden_layers=2, num_attention_heads=3,
        intermediate_size=96, decoder_hidden_size=64, decoder_num_hidden_layers=2,
        decoder_num_attention_heads=2, decoder_intermediate_size=256, layer_norm_eps=1e-6,
    )  # fmt: skip
    torch.manual_seed(0)
    reference = transformers.ViTMAEForPreTraining(config)
    for parameter in reference.parameters():  # so that no two norms or biases are alike
        parameter.data += 0.1 * torch.randn_like(parameter)
    reference.save_pretrained(tmp_path)
    for normalised in (False, True):
        assert max(gaps(str(tmp_path), reference, example_photo, normalised=normalised)) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    # Meta trained with 1e-6, as timm and we do. The published configuration says 1e-12.
    ("epsilon", "tolerance"),
    [(1e-6, 1e-4), (1e-12, 1e-3)],
)
def test_imagenet_weights_match_transformers(example_photo, epsilon, tolerance):
    from transformers import ViTMAEForPreTraining

    name = "facebook/vit-mae-base"
    reference = ViTMAEForPreTraining.from_pretrained(name, layer_norm_eps=epsilon)
    for normalised in (False, True):
        found = gaps(name, reference, example_photo, normalised=normalised)
        print(f"epsilon {epsilon}, normalised {normalised}: {found}")
        assert max(found) < tolerance


@pytest.mark.parametrize(("method", "shown"), [("field", 49), ("whole", 29)])
def test_the_default_is_retfounds_network(method, shown):
    recipe = read_pretraining_recipe({"pretrained": False})
    with torch.device("meta"):
        ours = autoencoder(recipe, method=method)
    assert sum(x.numel() for x in ours.network.encoder.parameters()) == 303_301_632
    assert (len(ours.decoder.decoder_blocks), ours.decoder.decoder_pred.in_features) == (8, 512)
    assert ours.decoder.decoder_blocks[0].attn.num_heads == 16
    assert ours.split(torch.rand(1, 196))[0].shape == (1, shown)


def test_new_positions_are_fixed_sines_and_cosines_with_the_column_first():
    positions = autoencoder(tiny()).network.encoder.pos_embed
    rates, (row, column) = 10000 ** (-torch.arange(16) / 16), (1, 2)
    expected = torch.cat([f(x * rates) for x in (column, row) for f in (torch.sin, torch.cos)])
    torch.testing.assert_close(positions[0, 1 + 3 * row + column], expected)
    assert not positions[0, 0].any()
    assert not positions.requires_grad


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("test_vit", {}),
        ("test_vit2", {}),  # a register, and no class token
        ("test_vit3", {}),  # pooled by attention
        ("vit_small_patch14_reg4_dinov2.lvd142m", {"depth": 1, "patch_size": 16}),
        ("vit_base_patch16_clip_224.openai", {"depth": 1, "embed_dim": 48}),
    ],
)
def test_any_plain_transformer_learns_from_the_shown_patches_alone(
    architecture, options, example_photo
):
    backbone = Backbone(architecture, architecture, 48, options, pretrained=False)
    ours, batch = autoencoder(tiny(), backbone), batch_of(example_photo, 48, 9)
    images = ours.normalised(batch["large"]).requires_grad_()
    shown, _ = ours.split(batch["noise"])
    ours.guess(images, shown).square().sum().backward()
    seen = images.grad.abs().reshape(2, 3, 3, 16, 3, 16).sum(dim=(1, 3, 5)).flatten(1) > 0
    assert seen.nonzero()[:, 1].tolist() == shown.sort().values.flatten().tolist()
    assert all(x.grad is not None for x in ours.parameters() if x.requires_grad)
    rebuilt = Backbone(
        "", architecture, 48, ours.options, weights=ours.network.encoder.state_dict()
    )
    assert rebuilt.network(1, 48).encoder.global_pool == "avg"


def test_a_perfect_guess_is_drawn_in_the_photographs_own_colours(example_photo, monkeypatch):
    ours, batch = autoencoder(tiny()), batch_of(example_photo, 48, 9)
    patches = ours.normalised(batch["large"]).reshape(2, 3, 3, 16, 3, 16)
    patches = patches.permute(0, 2, 4, 3, 5, 1).reshape(2, 9, -1)
    perfect = (patches - patches.mean(-1, True)) / (patches.var(-1, keepdim=True) + 1e-6).sqrt()
    monkeypatch.setattr(ours, "guess", lambda *_: perfect)
    shown, filled = ours.reconstruct(batch)
    assert ours(batch) < 1e-8
    assert torch.equal(filled, batch["large"][:, 0])
    assert (shown == filled).all(dim=-1).float().mean() == pytest.approx(2 / 9, abs=0.01)


def test_a_retfound_checkpoint_brings_its_decoder_at_any_size(tmp_path):
    first = autoencoder(tiny(), Backbone("", "test_vit", 48, {"mlp_ratio": 4}, pretrained=False))
    encoder = {k: x for k, x in first.network.encoder.state_dict().items() if "fc_norm" not in k}
    first.decoder.norm.weight.data += 1
    torch.save({"model": encoder | first.decoder.state_dict()}, tmp_path / "mae.pth")
    second = autoencoder(tiny(size=64), find_backbone(str(tmp_path / "mae.pth")))
    assert torch.equal(second.decoder.norm.weight, first.decoder.norm.weight)
    assert torch.equal(second.decoder.decoder_pred.weight, first.decoder.decoder_pred.weight)
    assert second.decoder.decoder_pos_embed.shape[1] == 17


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": "test_resnet"}, "needs a plain vision transformer"),
        ({"size": 50}, "multiple of the patch's 16 px"),
        ({"mask_ratio": 0.95}, "All 9 patches would be hidden"),
    ],
)
def test_what_cannot_be_masked_is_refused(changes, message):
    with pytest.raises(RetinakitError, match=message):
        autoencoder(tiny(**changes))
