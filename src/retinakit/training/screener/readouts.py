"""What the screener reads off its encoder besides the conditions, for a millisecond more."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle

from retinakit.training.network import Network
from retinakit.training.quantise import normalise_channels
from retinakit.training.screener.lesion_network import layer

DISC_UPSCALE = 4
_PER_DISTANCE = 3


@dataclass(frozen=True)
class Levels:
    """One pass of the encoder. Cells are normalised, since a few channels dwarf the rest."""

    middle: Tensor
    """(B, width, rows, columns), a cell for every 8 pixels."""
    late: Tensor
    """The same for every 16."""
    feature_maps: Tensor
    features: Tensor

    @classmethod
    def of(cls, network: Network, pixels: Tensor) -> "Levels":
        last, (middle, late) = network.encoder.forward_intermediates(
            network.normalised(pixels), indices=[-3, -2]
        )
        return cls(normalise_channels(middle), normalise_channels(late), last, network.pool(last))

    @property
    def texture(self) -> Tensor:
        return self.late.mean(dim=(2, 3))

    @property
    def layout(self) -> Tensor:
        """Each channel's mean, and how far it leans to the right of the picture."""
        # Not `ones_like`, which would fix the size in the exported graph.
        across = (0 * self.late[:, :1] + 1).cumsum(dim=3)
        lean = across / across.mean(dim=3, keepdim=True) - 1
        return torch.cat([self.texture, (self.late * lean).mean(dim=(2, 3))], dim=1)


class DiscDecoder(nn.Module):
    """The log-odds of the optic disc, at half the input's size."""

    def __init__(self, middle: int, late: int) -> None:
        super().__init__()
        self.locate = nn.Sequential(layer(late, 48, 1), layer(48, 48))
        self.edges = layer(middle, 48, 1)
        self.outline = nn.Sequential(layer(48, 48), nn.Conv2d(48, DISC_UPSCALE**2, 1))

    def forward(self, middle: Tensor, late: Tensor) -> Tensor:
        located = interpolate(self.locate(late), scale_factor=2)
        return pixel_shuffle(self.outline(self.edges(middle) + located), DISC_UPSCALE)[:, 0]


class Distance(nn.Module):
    """Mahalanobis distance from some examples, scaled so that theirs is near 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.whiten = nn.Linear(width, width)

    @torch.no_grad()
    def fit(self, examples: Tensor, shrinkage: float) -> None:
        covariance = examples.double().T.cov().reshape(self.whiten.weight.shape)
        floor = shrinkage * covariance.diagonal().mean() + 1e-9
        variances, axes = torch.linalg.eigh(covariance)
        self.whiten.weight.copy_((axes / (variances + floor).sqrt()).T)
        self.whiten.bias.copy_(-self.whiten.weight @ examples.mean(dim=0))

    def forward(self, vectors: Tensor) -> Tensor:
        white: Tensor = self.whiten(vectors)
        return (white * white).mean(dim=-1).sqrt()


class Readouts(nn.Module):
    """docs/architecture.md says what each output means."""

    NAMES = ("disc", "right_eye", "clouded", "atrophy", "foreign", "unusual")

    def __init__(self, network: Network) -> None:
        super().__init__()
        middle, late = (level["num_chs"] for level in network.encoder.feature_info[-3:-1])
        self.disc = DiscDecoder(middle, late)
        self.right_eye, self.clouded = nn.Linear(2 * late, 1), nn.Linear(late, 1)
        self.atrophy = nn.Linear(network.head.in_features, 1)
        self.impostor = nn.Linear(late, 1)
        self.distance, self.unusual = Distance(late), Distance(late)

    def forward(self, levels: Levels) -> tuple[Tensor, ...]:
        return (
            self.disc(levels.middle, levels.late),
            self.right_eye(levels.layout),
            self.clouded(levels.texture),
            self.atrophy(levels.features),
            # Either can miss: one knows only the impostors that we drew, the other no direction.
            self.impostor(levels.texture)[:, 0] + _PER_DISTANCE * self.distance(levels.texture),
            self.unusual(levels.late.permute(0, 2, 3, 1)),
        )
