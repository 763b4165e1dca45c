import os

import pytest
import torch
from torch import nn

from retinakit import RetinakitError
from retinakit.training import devices, loop
from retinakit.training.devices import find_device, precision, using_device


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.delenv("ACCELERATE_MIXED_PRECISION", raising=False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)


def test_a_gpu_is_the_default_and_each_process_has_its_own(two_gpus, monkeypatch):
    found = [str(find_device(name)) for name in (None, "cuda", "cuda:1", "cpu")]
    assert found == ["cuda:0", "cuda:0", "cuda:1", "cpu"]
    with pytest.raises(RetinakitError, match="PyTorch finds cpu, cuda:0, cuda:1"):
        find_device("cuda:2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert str(find_device()) == "cuda:1"


@pytest.mark.parametrize(("native", "wanted"), [(True, torch.bfloat16), (False, torch.float16)])
def test_a_gpu_trains_in_16_bits_without_a_launcher(two_gpus, monkeypatch, native, wanted):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: native)
    assert precision() is wanted


def test_running_out_of_memory_gives_advice():
    with pytest.raises(RetinakitError, match="Lower it"), using_device("cpu", "Lower it."):
        raise torch.OutOfMemoryError


def steps_of(checkpoint, **options):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Dropout(), nn.Linear(8, 1))

    def loss_of(model, batch):
        with devices.mixed_precision():
            return model(batch["x"]).float().square().mean() * 100

    return loop.fit(
        network,
        torch.optim.SGD(network.parameters(), 1e-3),
        batch_at=lambda step: {"x": torch.linspace(-1, step, 32).reshape(4, 8)},
        loss_of=loss_of,
        rate_at=lambda _: 1,
        steps=16,
        checkpoint=checkpoint,
        seed=0,
        steps_per_checkpoint=1,
        **options,
    )


def test_a_float16_run_resumes_with_its_loss_scale(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    whole = list(steps_of(tmp_path / "whole.pt"))
    assert torch.load(tmp_path / "whole.pt")["scaler"]["scale"] < 2**16
    next(done for done, _ in steps_of(tmp_path / "broken.pt") if done == 13)
    assert list(steps_of(tmp_path / "broken.pt")) == whole[12:]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="loaders are forked")
@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
def test_loaders_change_nothing_and_use_no_shared_memory(tmp_path):
    assert list(steps_of(tmp_path / "a.pt", loaders=1)) == list(steps_of(tmp_path / "b.pt"))
    [batch] = loop._batches(lambda _: {"x": torch.ones(9)}, range(1), 1)
    assert not batch["x"].is_shared()


def test_each_process_has_its_own_dropout(tmp_path, monkeypatch):
    first = next(steps_of(tmp_path / "a.pt"))
    monkeypatch.setattr("accelerate.Accelerator.process_index", 1)
    assert next(steps_of(tmp_path / "b.pt")) != first
