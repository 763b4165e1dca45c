"""The masked autoencoder (He et al. 2022), on any plain timm vision transformer."""

from functools import partial

import torch
from lightly.models.utils import (
    get_2d_sine_cosine_positional_embedding,
    get_at_index,
    patchify,
    set_at_index,
    unpatchify,
)
from timm.layers import PatchEmbed
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.backbones.catalogue import Backbone
from retinakit.training.backbones.folder import DECODER
from retinakit.training.backbones.transformers_mae import DECODER_HEAD_WIDTH
from retinakit.training.backbones.weights import (
    Options,
    decoder_weights,
    load_exactly,
    with_positions_for,
)
from retinakit.training.loop import Batch
from retinakit.training.pretraining.method import PretrainingMethod
from retinakit.training.pretraining.recipe import MaeRecipe
from retinakit.training.pretraining.views import RandomViews

_FUNDUS_MASK, _OCT_MASK = 0.75, 0.85
_WIDEST_DECODER = 512
_EPSILON = 1e-6


class Decoder(nn.Module):
    """The decoder, with Meta's names. `norm` is the encoder's last, which fine-tuning drops."""

    def __init__(self, encoder_width: int, width: int, depth: int, grid: int, patch: int) -> None:
        super().__init__()
        norm, heads = partial(nn.LayerNorm, eps=_EPSILON), width // DECODER_HEAD_WIDTH
        self.norm = norm(encoder_width)
        self.decoder_embed = nn.Linear(encoder_width, width)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, width))
        self.decoder_pos_embed = nn.Parameter(_positions(width, grid, 1), requires_grad=False)
        self.decoder_blocks = nn.Sequential(
            *(Block(width, heads, qkv_bias=True, norm_layer=norm) for _ in range(depth))
        )
        self.decoder_norm = norm(width)
        self.decoder_pred = nn.Linear(width, 3 * patch**2)
        _initialise(self)

    def forward(self, tokens: Tensor, shown: Tensor) -> Tensor:
        """(B, patches, values), from any class tokens and then the `shown` patches' tokens."""
        tokens = self.decoder_embed(self.norm(tokens))
        leading, patches = tokens.shape[1] - shown.shape[1], self.decoder_pos_embed.shape[1] - 1
        slots = self.mask_token.to(tokens.dtype).expand(len(tokens), patches, -1)
        slots = set_at_index(slots, shown, tokens[:, leading:]) + self.decoder_pos_embed[:, 1:]
        tokens = torch.cat([tokens[:, :leading] + self.decoder_pos_embed[:, :1], slots], dim=1)
        guess: Tensor = self.decoder_pred(self.decoder_norm(self.decoder_blocks(tokens)))
        return guess[:, leading:]


class MaskedAutoencoder(PretrainingMethod):
    """Hides most patches of an image, and learns to predict their pixels."""

    def __init__(self, backbone: Backbone, recipe: MaeRecipe, preprocessing: Preprocessing) -> None:
        options: Options = {**backbone.options, "global_pool": "avg", "fc_norm": 1}
        super().__init__(backbone.network(1, preprocessing.size), options)
        encoder = self.network.encoder
        if not _is_plain_transformer(encoder):
            raise RetinakitError(
                f"A masked autoencoder needs a plain vision transformer, and {backbone.name} is "
                "not one. Choose one such as vit_tiny_patch16_224, or another --method."
            )
        self.patch = encoder.patch_embed.patch_size[0]
        grid, spare = divmod(preprocessing.size, self.patch)
        if spare:
            raise RetinakitError(f"--size must be a multiple of the patch's {self.patch} px.")
        usual = _FUNDUS_MASK if preprocessing.crops_field else _OCT_MASK
        self.mask_ratio = recipe.mask_ratio or usual
        self._shown = int(grid**2 * (1 - self.mask_ratio))
        if not self._shown:
            raise RetinakitError(f"All {grid**2} patches would be hidden. Raise --size.")
        self.normalised_targets = recipe.normalised_targets
        self.views = RandomViews(recipe.views, preprocessing, large=1, patches=grid**2)

        _pool_by_mean(encoder)
        if not backbone.pretrained:
            _initialise(encoder)
            slots = encoder.pos_embed.shape[1] - grid**2
            encoder.pos_embed.data = _positions(encoder.embed_dim, grid, slots)
        encoder.pos_embed.requires_grad = False
        self.decoder, self._new_decoder = self._decoder(backbone, recipe.decoder_depth, grid)
        # A random decoder's errors would undo what an encoder already knows.
        self._shields_encoder = self._new_decoder and backbone.pretrained
        if self._shields_encoder:
            nn.init.zeros_(self.decoder.decoder_pred.weight)

    def _decoder(self, backbone: Backbone, depth: int, grid: int) -> tuple[Decoder, bool]:
        encoder_width = self.network.encoder.embed_dim
        weights = decoder_weights(backbone.decoder) if backbone.decoder else {}
        # Meta's 512 from ViT-B up. Beside a small encoder, that would be most of the work.
        heads = max(1, min(_WIDEST_DECODER, encoder_width * 2 // 3) // DECODER_HEAD_WIDTH)
        width = heads * DECODER_HEAD_WIDTH
        if weights:
            width = len(weights["decoder_embed.weight"])
            depth = sum(name.endswith("attn.qkv.weight") for name in weights)
        decoder = Decoder(encoder_width, width, depth, grid, self.patch)
        if weights:
            load_exactly(decoder, with_positions_for(decoder, weights, "decoder_"), backbone.name)
        return decoder, not weights

    def forward(self, batch: Batch) -> Tensor:
        images = self.normalised(batch["large"])  # (B, 3, H, W)
        shown, hidden = self.split(batch["noise"])  # (B, 49), (B, 147)
        guess = get_at_index(self.guess(images, shown), hidden)  # (B, 147, 768)
        truth = get_at_index(patchify(images, self.patch), hidden)
        centre, spread = self._scale(truth)
        return nn.functional.mse_loss(guess.float(), (truth - centre) / spread)

    def split(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The numbers of the patches that are shown, and of those that are hidden."""
        order = noise.argsort(dim=1)
        return order[:, : self._shown], order[:, self._shown :]

    def guess(self, images: Tensor, shown: Tensor) -> Tensor:
        """Every patch's target, from the `shown` ones alone."""
        encoder = self.network.encoder
        tokens = encoder._pos_embed(encoder.patch_embed(images))
        leading, patches = tokens.tensor_split([encoder.num_prefix_tokens], dim=1)
        tokens = torch.cat([leading, get_at_index(patches, shown)], dim=1)
        guess: Tensor = self.decoder(encoder.blocks(encoder.norm_pre(tokens)), shown)
        return guess

    @torch.no_grad()
    def reconstruct(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What was shown on grey, and with the gaps filled: each (B, H, W, 3) in true colour."""
        images = self.normalised(batch["large"])
        shown, _ = self.split(batch["noise"])
        truth = patchify(images, self.patch)
        centre, spread = self._scale(truth)

        def picture(gaps: Tensor) -> Tensor:
            whole = unpatchify(set_at_index(gaps, shown, get_at_index(truth, shown)), self.patch)
            pixels: Tensor = whole.permute(0, 2, 3, 1) * self.network.std + self.network.mean
            return pixels.round().clamp(0, 255).byte()

        filled = self.guess(images, shown) * spread + centre
        return picture(torch.zeros_like(truth)), picture(filled)

    def before_update(self) -> None:
        if self._shields_encoder:
            self.hold_at_first(self.network.encoder)

    def summary(self) -> str:
        decoder = "a new" if self._new_decoder else "the backbone's"
        return f"MAE ({self.mask_ratio:.0%} hidden, {decoder} decoder)"

    def kept(self) -> dict[str, nn.Module]:
        return super().kept() | {DECODER: self.decoder}

    def _scale(self, patches: Tensor) -> tuple[Tensor | float, Tensor | float]:
        if not self.normalised_targets:
            return 0.0, 1.0
        variance, mean = torch.var_mean(patches, dim=-1, keepdim=True)
        return mean, (variance + _EPSILON).sqrt()


def _is_plain_transformer(encoder: nn.Module) -> bool:
    # A convolutional stem would let hidden patches leak into their neighbours.
    plain = type(encoder) is VisionTransformer and type(encoder.patch_embed) is PatchEmbed
    return plain and encoder.pos_embed is not None


def _pool_by_mean(encoder: VisionTransformer) -> None:
    """As RETFound fine-tunes: the mean of the patches, then a new norm, unused until then."""
    encoder.reset_classifier(0, global_pool="avg")
    if not isinstance(encoder.norm, nn.Identity):
        encoder.fc_norm, encoder.norm = encoder.norm, nn.Identity()
    for name, parameter in encoder.fc_norm.named_parameters():
        nn.init.constant_(parameter, name == "weight").requires_grad = False


def _positions(width: int, grid: int, slots: int) -> Tensor:
    """(1, slots + grid * grid, width): zeros for class tokens, then sines and cosines."""
    table = get_2d_sine_cosine_positional_embedding(width, grid, cls_token=False)
    return torch.cat([torch.zeros(slots, width), torch.tensor(table, dtype=torch.float32)])[None]


def _initialise(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            flat = nn.init.xavier_uniform_(torch.empty(layer.weight.flatten(1).shape))
            layer.weight.data.copy_(flat.view(layer.weight.shape))
        if isinstance(layer, nn.Linear) and layer.bias is not None:
            nn.init.zeros_(layer.bias)
    for name, parameter in module.named_parameters(recurse=False):
        if name.endswith("_token"):
            nn.init.normal_(parameter, std=0.02)
