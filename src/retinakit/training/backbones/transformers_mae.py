"""Masked autoencoders as the transformers library saves them, Meta's ImageNet ones above all."""

import re
from pathlib import Path
from typing import Literal, Self

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from pydantic import BaseModel, PositiveInt
from torch import Tensor

from retinakit.settings import faults_named
from retinakit.training.backbones.hub import fetching

CONFIG = "config.json"
# timm has the same encoders under these names, but without their decoders.
IMAGENET_MAE = {
    "facebook/vit-mae-base": "vit_base_patch16_224.mae",
    "facebook/vit-mae-large": "vit_large_patch16_224.mae",
}
DECODER_HEAD_WIDTH = 32

_SAFE, _PICKLED = "model.safetensors", "pytorch_model.bin"
_RENAMED = {
    r"^vit\.embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^vit\.embeddings\.position_embeddings": "pos_embed",
    r"^vit\.embeddings\.|^decoder\.": "",
    r"^vit\.layernorm": "norm",
    r"^vit\.encoder\.layer": "blocks",
    r"^decoder_layers|^decoder_encoder\.layer": "decoder_blocks",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
}


class MaeConfig(BaseModel):
    """The keys of transformers' config.json that the weights' shapes do not tell."""

    model_type: Literal["vit_mae"]
    hidden_act: Literal["gelu"]
    image_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_attention_heads: PositiveInt
    decoder_hidden_size: PositiveInt
    decoder_intermediate_size: PositiveInt
    decoder_num_attention_heads: PositiveInt

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read and check a folder's config.json."""
        with faults_named(folder / CONFIG):
            return cls.model_validate_json((folder / CONFIG).read_bytes())

    @property
    def options(self) -> dict[str, int | float]:
        """The same settings as timm names them."""
        ratio = self.intermediate_size / self.hidden_size
        return {"num_heads": self.num_attention_heads, "mlp_ratio": ratio}

    @property
    def has_usual_decoder(self) -> bool:
        """Whether the decoder has Meta's proportions, and so fits ours."""
        usual_heads = self.decoder_num_attention_heads * DECODER_HEAD_WIDTH
        return usual_heads == self.decoder_hidden_size == self.decoder_intermediate_size / 4


def weights_in(folder: Path) -> Path:
    """A folder's file of weights, in safetensors if it has both kinds."""
    return next((folder / x for x in (_SAFE, _PICKLED) if (folder / x).is_file()), folder / _SAFE)


def fetch(repository: str) -> Path:
    """Download a model's configuration and weights, and give their folder."""
    with fetching(repository):
        hf_hub_download(repository, CONFIG)
        try:
            return Path(hf_hub_download(repository, _SAFE)).parent
        except EntryNotFoundError:
            return Path(hf_hub_download(repository, _PICKLED)).parent


def in_meta_layout(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename transformers' weights as in Meta's checkpoints. Other layouts are left alone."""
    if "vit.embeddings.cls_token" not in weights:
        return weights
    for pattern, replacement in _RENAMED.items():
        weights = {re.sub(pattern, replacement, name): x for name, x in weights.items()}
    for name in [name for name in weights if ".query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(part in weights for part in parts):  # otherwise loading names what is missing
            weights[name.replace("query", "qkv")] = torch.cat([weights.pop(x) for x in parts])
    return weights
