"""Read weights from a model folder's graph, or from a MAE or DINOv2 checkpoint."""

import argparse
import math
import pickle
import re
from pathlib import Path
from typing import Any, TypeAlias

import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from retinakit.errors import RetinakitError
from retinakit.models.card import Graph
from retinakit.models.runner import checked_path
from retinakit.training.backbones.hub import fetching
from retinakit.training.backbones.transformers_mae import in_meta_layout

Weights: TypeAlias = dict[str, Tensor]
Options: TypeAlias = dict[str, int | float | str]

MAE, DINOV2 = "vit_large_patch16_224.mae", "vit_large_patch14_dinov2.lvd142m"
# The weights' shapes do not tell the number of heads. From ViT-H up, they are wider than 64.
_HEAD_WIDTH, _HEADS_BY_WIDTH = 64, {1280: 16, 1408: 16, 1664: 16}
_NOT_ENCODER = re.compile(r"decoder_|mask_token|head\.|dino_head\.|ibot_head\.")
_DECODER = re.compile(r"decoder_|mask_token|norm\.")


def load_exactly(module: nn.Module, weights: Weights, source: object) -> None:
    """Load weights, and refuse any that are missing, unexpected or of another shape."""
    own = module.state_dict()
    # BatchNorm's counters do not affect its output, so a graph leaves them out.
    given = {name: x for name, x in own.items() if name.endswith("num_batches_tracked")} | weights
    faults = [f"{name} is missing" for name in own if name not in given]
    faults += [f"{name} is not expected" for name in given if name not in own]
    faults += [
        f"{name} has shape {tuple(x.shape)}, not {tuple(own[name].shape)}"
        for name, x in given.items()
        if name in own and x.shape != own[name].shape
    ]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise RetinakitError(f"{source} does not fit its network: {'; '.join(faults[:3])}{more}.")
    module.load_state_dict(given)


def graph_weights(folder: Path, graph: Graph, like: nn.Module) -> Weights:
    """Read the weights of the network `like` from a graph. Int8 layers come back as floats."""
    content = onnx.load(checked_path(folder, graph)).graph
    stored = {x.name: torch.tensor(onnx.numpy_helper.to_array(x)) for x in content.initializer}
    for node in content.node:  # equal tensors are stored once
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    stored = {name.removeprefix("network."): tensor for name, tensor in stored.items()}
    for layer in [name.removesuffix(".levels") for name in stored if name.endswith(".levels")]:
        levels, step, gain, offset, bias = (
            stored[f"{layer}.{part}"] for part in ("levels", "step", "gain", "offset", "bias")
        )
        scaled = levels * step[:, None, None, None]
        stored[f"{layer}.weight"] = scaled * gain
        stored[f"{layer}.bias"] = bias + (scaled * offset).sum(dim=(1, 2, 3))
    weights = {}
    for name, own in like.state_dict().items():
        if name in stored:
            # Quantising turns linear layers into 1x1 convolutions.
            weights[name] = stored[name].flatten(1) if own.ndim == 2 else stored[name]
    return weights


def download_retfound(name: str) -> Path:
    """Download one of RETFound's gated checkpoints."""
    repository = f"YukunZhou/{name}"
    gate = (
        f"They are gated: accept the authors' terms at https://huggingface.co/{repository}, run "
        f"`hf auth login`, and try again while online. Or pass --backbone {name}.pth."
    )
    with fetching("RETFound", gate):
        return Path(hf_hub_download(repository, f"{name}.pth"))


def read_checkpoint(path: Path) -> tuple[str, Options, Weights]:
    """A MAE or DINOv2 checkpoint's timm architecture, its options and the encoder's weights."""
    weights = _renamed_tensors(path)
    fine_tuned = "head.weight" in weights
    weights = {name: x.float() for name, x in weights.items() if not _NOT_ENCODER.match(name)}
    blocks = {int(name.split(".")[1]) for name in weights if re.match(r"blocks\.\d+\.", name)}
    if not blocks or not {"patch_embed.proj.weight", "pos_embed"} <= weights.keys():
        raise RetinakitError(f"{path} is not a vision transformer in the MAE or DINOv2 layout.")
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    options: Options = {
        "patch_size": patch,
        "embed_dim": width,
        "depth": max(blocks) + 1,
        "num_heads": _HEADS_BY_WIDTH.get(width, max(1, width // _HEAD_WIDTH)),
    }
    if "blocks.0.ls1.gamma" in weights:
        return DINOV2, options, weights
    if fine_tuned and "fc_norm.weight" not in weights:
        return MAE, options, weights  # fine-tuned on the class token
    if "norm.weight" in weights:
        # As the authors do: average the patches, and start a new norm after that.
        fresh = {"fc_norm.weight": torch.ones(width), "fc_norm.bias": torch.zeros(width)}
        weights = fresh | {name: x for name, x in weights.items() if not name.startswith("norm.")}
    return MAE, options | {"global_pool": "avg"}, weights


def decoder_weights(path: Path) -> Weights:
    """A MAE checkpoint's decoder with the norm before it, or nothing if it has none."""
    weights = _renamed_tensors(path)
    if "decoder_embed.weight" not in weights:
        return {}
    return {name: x.float() for name, x in weights.items() if _DECODER.match(name)}


def with_positions_for(encoder: nn.Module, weights: Weights, prefix: str = "") -> Weights:
    """Resize a transformer's square grid of position embeddings to the encoder's own."""
    name = f"{prefix}pos_embed"
    own = getattr(encoder, name, None)
    if own is None or own.ndim != 3 or name not in weights:
        return weights
    side = math.isqrt(own.shape[1])
    slots = own.shape[1] - side * side  # for the class token
    if math.isqrt(weights[name].shape[1]) ** 2 + slots != weights[name].shape[1]:
        return weights  # `load_exactly` will name it
    resized = resample_abs_pos_embed(
        weights[name], [side, side], num_prefix_tokens=slots, antialias=False
    )
    return weights | {name: resized}


def _renamed_tensors(path: Path) -> Weights:
    return {_timm_name(name): x for name, x in in_meta_layout(read_tensors(path)).items()}


def read_tensors(path: Path) -> Weights:
    """Read a checkpoint's tensors without running any code that it holds."""
    content: Any
    try:
        if path.suffix == ".safetensors":
            content = load_file(path)
        else:
            # The authors saved their arguments beside the weights; that class runs no code.
            with torch.serialization.safe_globals([argparse.Namespace]):
                content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise RetinakitError(
            f"{path} is refused: it is not plain weights, and loading it could run code."
        ) from None
    # A damaged archive raises nearly any type.
    except Exception as error:
        raise RetinakitError(f"{path} is not a readable checkpoint: {error}") from None
    for key in ("teacher", "model", "state_dict"):
        if isinstance(content, dict):
            content = content.get(key, content)
    items = content.items() if isinstance(content, dict) else ()
    return {str(name): tensor for name, tensor in items if isinstance(tensor, Tensor)}


def _timm_name(name: str) -> str:
    name = name.removeprefix("module.").removeprefix("backbone.")
    name = re.sub(r"^blocks\.\d+\.(?=\d+\.)", "blocks.", name)  # DINOv2 trains blocks in chunks
    return name.replace("mlp.w12.", "mlp.fc1.").replace("mlp.w3.", "mlp.fc2.")
