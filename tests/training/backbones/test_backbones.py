import argparse
import os

import numpy as np
import onnx
import pytest
import timm
import torch
from huggingface_hub.errors import LocalEntryNotFoundError, XetDownloadError

from retinakit import RetinakitError
from retinakit.files import checksum
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.card import Card, Graph
from retinakit.models.runner import Runner
from retinakit.training.backbones import weights
from retinakit.training.backbones.catalogue import SHORT_NAMES, find_backbone, rebuild_network
from retinakit.training.export import export_graph
from retinakit.training.optimizer import build_optimizer
from retinakit.training.recipe import read_recipe

WIDTH, DEPTH = 64, 2


def random_encoder(patch, grid, **extra):
    """The authors' key names and shapes, written out, at a small width."""
    shapes = {
        "cls_token": (1, 1, WIDTH),
        "pos_embed": (1, 1 + grid**2, WIDTH),
        "patch_embed.proj.weight": (WIDTH, 3, patch, patch),
        "patch_embed.proj.bias": (WIDTH,),
        "norm.weight": (WIDTH,),
        "norm.bias": (WIDTH,),
    }
    layers = {
        "norm1": (WIDTH,),
        "norm2": (WIDTH,),
        "attn.qkv": (3 * WIDTH, WIDTH),
        "attn.proj": (WIDTH, WIDTH),
        "mlp.fc1": (4 * WIDTH, WIDTH),
        "mlp.fc2": (WIDTH, 4 * WIDTH),
    }
    for block in range(DEPTH):
        for name, shape in layers.items():
            shapes[f"blocks.{block}.{name}.weight"] = shape
            shapes[f"blocks.{block}.{name}.bias"] = shape[:1]
    torch.manual_seed(0)
    return {name: torch.randn(shape) for name, shape in (shapes | extra).items()}


def save_mae(path, tensors):
    args = argparse.Namespace(mask_ratio=0.75)
    torch.save({"model": tensors, "optimizer": {}, "epoch": 800, "scaler": {}, "args": args}, path)
    return str(path)


@pytest.fixture
def mae():
    decoder = {"mask_token": (1, 1, 8), "decoder_blocks.0.norm1.weight": (8,)}
    return random_encoder(16, 14, **decoder)


def test_a_mae_checkpoint_loads_as_its_authors_load_it(tmp_path, mae):
    encoder = find_backbone(save_mae(tmp_path / "a.pth", mae)).network(3, 256).encoder
    loaded = encoder.state_dict()
    assert encoder.global_pool == "avg"
    assert loaded.pop("fc_norm.weight").eq(1).all() and loaded.pop("fc_norm.bias").eq(0).all()
    grid = mae["pos_embed"][:, 1:].reshape(1, 14, 14, WIDTH).permute(0, 3, 1, 2)
    grid = torch.nn.functional.interpolate(grid, (16, 16), mode="bicubic", align_corners=False)
    expected = torch.cat([mae["pos_embed"][:, :1], grid.flatten(2).transpose(1, 2)], dim=1)
    torch.testing.assert_close(loaded.pop("pos_embed"), expected)
    assert all(torch.equal(tensor, mae[name]) for name, tensor in loaded.items())


@pytest.mark.parametrize(("norm", "pooling"), [("fc_norm", "avg"), ("norm", "token")])
def test_a_fine_tuned_checkpoint_keeps_its_pooling(tmp_path, norm, pooling):
    tensors = random_encoder(16, 14, **{"head.weight": (5, WIDTH), "head.bias": (5,)})
    for part in ("weight", "bias"):
        tensors[f"{norm}.{part}"] = tensors.pop(f"norm.{part}")
    encoder = find_backbone(save_mae(tmp_path / "a.pth", tensors)).network(3, 224).encoder
    assert encoder.global_pool == pooling
    assert torch.equal(getattr(encoder, norm).weight, tensors[f"{norm}.weight"])


def test_a_dinov2_teacher_loads(tmp_path):
    scales = {f"blocks.{n}.ls{k}.gamma": (WIDTH,) for n in range(DEPTH) for k in (1, 2)}
    tensors = random_encoder(14, 37, mask_token=(1, WIDTH), **scales)
    teacher = {f"backbone.{name}": tensor for name, tensor in tensors.items()}
    torch.save({"teacher": teacher | {"dino_head.mlp.0.weight": torch.ones(1)}}, tmp_path / "a.pth")
    encoder = find_backbone(str(tmp_path / "a.pth")).network(3, 224).encoder
    loaded = encoder.state_dict()
    assert encoder.global_pool == "token" and loaded.pop("pos_embed").shape == (1, 257, WIDTH)
    assert all(torch.equal(tensor, tensors[name]) for name, tensor in loaded.items())


@pytest.mark.parametrize("lost", ["blocks.1.attn.qkv.bias", "norm.weight", "cls_token"])
def test_no_weight_is_left_random(tmp_path, mae, lost):
    del mae[lost]
    with pytest.raises(RetinakitError, match=f"{lost} is missing"):
        find_backbone(save_mae(tmp_path / "a.pth", mae)).network(3, 224)


def test_a_checkpoint_of_another_architecture_is_refused(tmp_path):
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "a.pth")
    with pytest.raises(RetinakitError, match=r"a\.pth is not a vision transformer"):
        find_backbone(str(tmp_path / "a.pth"))


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "a.pth")
    with pytest.raises(RetinakitError, match="refused"):
        find_backbone(str(tmp_path / "a.pth"))
    assert not (tmp_path / "ran").exists()


def test_retfound_comes_from_the_hub_and_its_gate_is_explained(tmp_path, mae, monkeypatch):
    files = {"RETFound_mae_natureOCT.pth": save_mae(tmp_path / "a.pth", mae)}

    def download(repository, name):
        if name not in files or repository != f"YukunZhou/{name[:-4]}":
            raise LocalEntryNotFoundError("no access")
        return files[name]

    monkeypatch.setattr(weights, "hf_hub_download", download)
    encoder = find_backbone("retfound-oct").network(3, 224).encoder
    assert torch.equal(encoder.cls_token, mae["cls_token"])
    with pytest.raises(RetinakitError, match=r"gated.*RETFound_mae_natureCFP"):
        find_backbone("RETFound")


def test_a_broken_download_is_explained(monkeypatch):
    def download(*_, **__):
        raise XetDownloadError("connection reset")

    monkeypatch.setattr(timm.models._hub, "hf_hub_download", download)
    with pytest.raises(RetinakitError, match=r"Go online.*connection reset"):
        find_backbone("test_convnext").network(2, 32)


@pytest.mark.parametrize(
    ("name", "size"),
    [("resnet50", 320), ("dinov2_l", 322), ("swin_b", 224), ("mixer_b16_224", 224)],
)
def test_a_preferred_size_gives_way_to_what_the_weights_need(name, size):
    assert find_backbone(name).size_near(320) == size


def test_pixels_are_normalised_as_each_backbones_weights_expect():
    for name, grey in (("test_resnet", 0.5), ("resnet10t.c3_in1k", (0.485, 0.456, 0.406))):
        network = find_backbone(name, pretrained=False).network(2, 32)
        pixels = 255 * torch.tensor(grey).expand(1, 4, 4, 3)
        assert network.normalised(pixels).abs().max() < 1e-5


def test_layer_decay_is_retfounds(tmp_path, mae):
    network = find_backbone(save_mae(tmp_path / "a.pth", mae)).network(3, 224)
    groups = build_optimizer(network, read_recipe("retfound").stages[0]).param_groups
    group_of = {id(parameter): group for group in groups for parameter in group["params"]}
    for name, parameter in network.encoder.named_parameters():
        layer = int(name.split(".")[1]) + 1 if "blocks" in name else (DEPTH + 1) * ("fc_" in name)
        assert group_of[id(parameter)]["lr"] == pytest.approx(5e-4 * 0.65 ** (DEPTH + 1 - layer))
        decays = parameter.ndim > 1 and name not in ("cls_token", "pos_embed")
        assert group_of[id(parameter)]["weight_decay"] == 0.05 * decays


def test_vit_huge_has_sixteen_heads(tmp_path):
    shapes = {"patch_embed.proj.weight": (1280, 3, 1, 1), "pos_embed": (1,), "blocks.0.x": (1,)}
    path = save_mae(tmp_path / "huge.pth", {name: torch.zeros(x) for name, x in shapes.items()})
    assert find_backbone(path).options["num_heads"] == 16


def test_names():
    assert all(timm.get_pretrained_cfg(name).has_weights for name in SHORT_NAMES.values())
    assert find_backbone("CLIP ViT-B/16").architecture == SHORT_NAMES["clip_vit_b16"]
    assert (find_backbone("Inception-v3").size, find_backbone("DINOv2-L").size) == (299, 224)
    with pytest.raises(RetinakitError, match="Did you mean resnet50"):
        find_backbone("resnet5o")


def write_folder(folder, network, backbone, size):
    export_graph(network, size, folder / "encoder.onnx")
    graph = Graph(
        file="encoder.onnx",
        sha256=checksum(folder / "encoder.onnx"),
        architecture=backbone.architecture,
        options=backbone.options_at(size),
        precision="float32",
        preprocessing=Preprocessing(size=size),
    )
    Card(name="a", task="multiclass", classes=list("abc"), graphs={"encoder": graph}).write(folder)
    return Runner(folder, graph, concurrent=False)


def with_random_head(backbone, size):
    torch.manual_seed(0)
    network = backbone.network(3, size).eval()
    torch.nn.init.normal_(network.head.weight)
    return network


@pytest.mark.parametrize(
    ("name", "cells"), [("test_convnext", 2), ("test_resnet", 2), ("test_vit", 1), ("mae", 4)]
)
def test_a_model_folder_gives_its_network_back(tmp_path, mae, name, cells):
    name = save_mae(tmp_path / "a.pth", mae) if name == "mae" else name
    backbone = find_backbone(name, pretrained=False)
    network = with_random_head(backbone, 64)
    pixels = 255 * torch.rand(1, 64, 64, 3)
    outputs = write_folder(tmp_path, network, backbone, 64)(pixels[0].numpy())
    assert torch.equal(rebuild_network(tmp_path)(pixels), network(pixels))
    np.testing.assert_allclose(outputs.logits, network(pixels)[0].detach(), atol=2e-3)
    assert outputs.maps.shape == (3, cells, cells)
    np.testing.assert_allclose(outputs.maps.mean(axis=(1, 2)), outputs.logits, atol=2e-3)
    larger = find_backbone(str(tmp_path)).network(7, 96)
    assert larger(torch.zeros(1, 96, 96, 3)).shape == (1, 7)


def test_the_int8_layers_of_a_format_1_graph_come_back_as_floats(tmp_path):
    generator = np.random.default_rng(0)
    parts = {"levels": generator.integers(-63, 64, (4, 3, 1, 1), dtype=np.int8)}
    shapes = {"step": (4,), "gain": (1, 3, 1, 1), "offset": (1, 3, 1, 1), "bias": (4,)}
    parts |= {name: generator.random(shape, np.float32) for name, shape in shapes.items()}
    tensors = [onnx.numpy_helper.from_array(x, f"network.0.{name}") for name, x in parts.items()]
    content = onnx.helper.make_graph([], "int8", [], [], tensors)
    onnx.save(onnx.helper.make_model(content), path := tmp_path / "encoder.onnx")
    how = {"architecture": "", "precision": "int8", "preprocessing": Preprocessing(size=1)}
    graph = Graph(file=path.name, sha256=checksum(path), **how)
    layer = torch.nn.Sequential(torch.nn.Linear(3, 4))
    layer.load_state_dict(weights.graph_weights(tmp_path, graph, layer))
    inputs = generator.random(3, np.float32)
    scaled = inputs * parts["gain"].ravel() + parts["offset"].ravel()
    wanted = parts["levels"][..., 0, 0] @ scaled * parts["step"] + parts["bias"]
    np.testing.assert_allclose(layer(torch.from_numpy(inputs)).detach(), wanted, rtol=1e-4)
