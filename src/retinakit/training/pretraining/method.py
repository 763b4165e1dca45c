"""What every self-supervised method is to the training loop: a batch in, a loss out."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from retinakit.training.backbones.folder import ENCODER
from retinakit.training.backbones.weights import Options
from retinakit.training.loop import Batch
from retinakit.training.network import Network
from retinakit.training.pretraining.views import RandomViews

# What the papers do for an epoch or for hundreds of steps takes at most this share of a short run.
SHORT_RUN_SHARE = 0.1


class PretrainingMethod(nn.Module, ABC):
    """A self-supervised method. `network` holds the encoder, and `options` rebuild it."""

    views: RandomViews
    compares_images = False
    """Whether an image's loss depends on the others in its pass."""

    def __init__(self, network: Network, options: Options) -> None:
        super().__init__()
        network.head.requires_grad_(False)
        self.network, self.options = network, options
        self.step, self.steps, self.steps_per_epoch = 0, 1, 1

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """The loss of what `views` made."""

    def before_update(self) -> None:
        """Called when a step's gradients are ready."""

    def after_update(self) -> None:
        """Called when a step has changed the weights."""

    def hold_at_first(self, part: nn.Module) -> None:
        """Called before an update, it keeps `part` as it is for the first epoch."""
        if self.step < min(self.steps_per_epoch, SHORT_RUN_SHARE * self.steps):
            part.zero_grad()

    def summary(self) -> str:
        """The method's name and main settings, for people."""
        return type(self).__name__

    def kept(self) -> dict[str, nn.Module]:
        """The parts to save, by the names of their files."""
        return {ENCODER: self.network.encoder}

    def collapsed_loss(self, images: int) -> float | None:
        """The loss if all of a pass's `images` got one and the same uninformative answer."""
        return None

    def normalised(self, views: Tensor) -> Tensor:
        """From (B, views, H, W, 3) in 0..255 to (views * B, 3, H, W), one view after another."""
        return self.network.normalised(views.transpose(0, 1).flatten(0, 1))

    def in_full_precision(self) -> torch.autocast:
        """A context that switches mixed precision off, for a loss."""
        return torch.autocast(self.network.mean.device.type, enabled=False)
