"""The screener's network: one encoder, a light decoder, and linear heads on pooled regions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from retinakit.clinical.conditions import CLASS_COUNT, CONDITIONS, HEALTHY_CLASS
from retinakit.models.screener_outputs import ATTRIBUTES, MASKS
from retinakit.training.network import HIDDEN_LAYER, Network

_MIDDLE, _FINE = 128, 32  # channels at a sixteenth and an eighth of the picture's size
_RARE_LOGIT = -4.0
_SHARPNESS = 2.0
_LEAST_AREA = 1e-3  # of the picture; a landmark that is not there then pools to nothing


class Prediction(NamedTuple):
    """One pass over a batch."""

    logits: Tensor  # (B, 30 + 39)
    attributes: Tensor  # (B, attributes + 1); the last, the cup-to-disc ratio, only aids training
    masks: Tensor  # (B, masks, H / 8, W / 8)
    grid: Tensor  # (B, width, H / 32, W / 32), whose mean the heads read


class ScreenerNetwork(Network):
    """The heads read the whole picture, the disc, the macula and the strongest small details.

    A mean over the whole picture alone would drown a cupped disc or a single bleed.
    """

    def __init__(
        self,
        backbone: str,
        *,
        pretrained: bool = True,
        drop_path: float = 0.0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.options = {**(options or {}), HIDDEN_LAYER: 0}
        super().__init__(
            backbone, 1, pretrained=pretrained, drop_path=drop_path, options=self.options
        )
        channels = {level["reduction"]: level["num_chs"] for level in self.encoder.feature_info}
        self.from_coarse = nn.Conv2d(self.encoder.num_features, _MIDDLE, 1, bias=False)
        self.from_middle = nn.Conv2d(channels[16], _MIDDLE, 1, bias=False)
        self.middle = nn.Sequential(nn.BatchNorm2d(_MIDDLE), nn.ReLU(inplace=True))
        self.narrow = nn.Conv2d(_MIDDLE, _FINE, 1, bias=False)
        self.from_fine = nn.Conv2d(channels[8], _FINE, 1, bias=False)
        self.fine = nn.Sequential(
            nn.BatchNorm2d(_FINE),
            nn.ReLU(inplace=True),
            nn.Conv2d(_FINE, _FINE, 3, padding=1, bias=False),
            nn.BatchNorm2d(_FINE),
            nn.ReLU(inplace=True),
        )
        self.mask_head = nn.Conv2d(_FINE, len(MASKS), 1)
        width = self.encoder.num_features + 2 * _MIDDLE + _FINE
        self.head = nn.Linear(width, CLASS_COUNT + len(CONDITIONS))
        self.attribute_head = nn.Linear(width, len(ATTRIBUTES) + 1)
        for parameter in (*self.head.parameters(), *self.attribute_head.parameters()):
            nn.init.zeros_(parameter)
        self.head.bias.data[HEALTHY_CLASS + 1 : CLASS_COUNT] = _RARE_LOGIT
        self.get_parameter("mask_head.bias").data[:] = _RARE_LOGIT
        self.to(memory_format=torch.channels_last)

    def predict(self, pixels: Tensor) -> Prediction:
        """Every output, from (B, H, W, 3) pixels."""
        coarse, levels = self.encoder.forward_intermediates(self.normalised(pixels), indices=3)
        middle = self.middle(self.from_middle(levels[1]) + _doubled(self.from_coarse(coarse)))
        fine = self.fine(self.from_fine(levels[0]) + _doubled(self.narrow(middle)))
        masks = self.mask_head(fine).float()

        # Each region is weighted so that the mean over the grid is its weighted mean. Only
        # the masks' own targets teach them where the regions are.
        regions = masks[:, :2].detach() if self.training else masks[:, :2]
        areas = avg_pool2d(regions.sigmoid(), 2)
        areas = (areas / (areas.mean(dim=(2, 3), keepdim=True) + _LEAST_AREA)).to(middle.dtype)
        disc, macula = (avg_pool2d(middle * area, 2) for area in (areas[:, :1], areas[:, 1:]))
        peaks = (_SHARPNESS * fine.float()).flatten(2).softmax(dim=2).view(fine.shape)
        details = avg_pool2d(fine * peaks * (fine.shape[2] * fine.shape[3]), 4)
        grid = torch.cat([each.float() for each in (coarse, disc, macula, details)], dim=1)
        with torch.autocast(pixels.device.type, enabled=False):
            pooled = self.pool(grid)
            return Prediction(self.head(pooled), self.attribute_head(pooled), masks, grid)

    def feature_maps(self, pixels: Tensor) -> Tensor:
        return self.predict(pixels).grid

    def pool(self, feature_maps: Tensor) -> Tensor:
        return feature_maps.mean(dim=(2, 3))


def _doubled(maps: Tensor) -> Tensor:
    doubled: Tensor = interpolate(maps, scale_factor=2)
    return doubled
