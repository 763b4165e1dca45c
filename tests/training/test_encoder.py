import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import retinakit
from retinakit.training.encoder import Encoder, SharedEncoder, embedder
from retinakit.training.network import Network
from retinakit.workflows.encoder import load_encoder
from tests.training.meta_device import meta_gpu
from tests.training.toy import tiny, write_dataset


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("toy"), 12)


@pytest.fixture(scope="module")
def model(table):
    recipe = tiny(backbones=["test_resnet", "test_convnext"], combine="ensemble")
    return retinakit.train(table, out=table.parent / "run", recipe=recipe, report=False)


def test_pytorch_gives_the_features_of_embed(table, model, tmp_path):
    photo = table.parent / "images" / "0.png"
    rows = retinakit.embed(photo, backbone=model, out=tmp_path).table
    [wanted] = rows.filter(like="feature_").to_numpy()
    encode, _ = embedder(str(model), fundus=True, device="cpu")
    np.testing.assert_allclose(encode(photo), wanted, atol=1e-4)
    network, transform = pickle.loads(pickle.dumps(load_encoder(model)))
    [features] = network(transform(Image.open(photo))[None]).detach()
    np.testing.assert_allclose(features, wanted[: network.num_features], atol=1e-4)


def test_a_model_folder_embeds_on_the_gpu(table, model):
    with meta_gpu() as gpu:
        encode, _ = embedder(str(model), fundus=True, device=None)
        before = gpu.operations
        encode(table.parent / "images" / "0.png")
    assert gpu.operations > before


def test_pictures_that_wait_for_a_gpu_share_a_batch_and_get_their_own_features():
    with meta_gpu():
        shared = SharedEncoder(Encoder(Network("test_resnet", 1, pretrained=False)), None)
    sizes = []
    shared._features = lambda pictures: sizes.append(len(pictures)) or [-x for x in pictures]
    with ThreadPoolExecutor(4) as pool:
        with shared._lock:  # as if the GPU were busy
            results = pool.map(shared, range(4))
            while shared._waiting.qsize() < 4:
                time.sleep(0.01)
        assert list(results) == [0, -1, -2, -3]
    assert sizes == [4]


def test_retfounds_dinov2_embeds_with_its_normalised_patch_mean(tmp_path):
    options = {"embed_dim": 64, "depth": 1, "num_heads": 1, "img_size": 224, "num_classes": 0}
    theirs = timm.create_model("vit_large_patch14_dinov2", **options).eval()
    torch.save({"teacher": theirs.state_dict()}, path := tmp_path / "RETFound_dinov2_meh.pth")
    images = torch.rand(2, 3, 224, 224)
    wanted = torch.nn.LayerNorm(64, eps=1e-6)(theirs.forward_features(images)[:, 1:].mean(dim=1))
    torch.testing.assert_close(load_encoder(path)[0](images), wanted, atol=1e-4, rtol=1e-4)


def test_the_bundled_encoder_gives_the_same_features_everywhere(example_photo):
    [wanted] = retinakit.embed(example_photo).table.filter(like="feature_").to_numpy()
    encode, _ = embedder("bundled", fundus=True, device="cpu")
    np.testing.assert_allclose(encode(example_photo), wanted, atol=2e-3)
    network, transform = load_encoder()
    [features] = network(transform(example_photo)[None]).detach()
    np.testing.assert_allclose(features, wanted, atol=2e-3)
