"""SimCLR, SwAV, DINO and MoCo v3 from Lightly's parts: each makes views of one image agree."""

import math
import warnings
from abc import abstractmethod
from copy import deepcopy
from dataclasses import replace

import timm
import torch
from lightly.loss import DINOLoss, NTXentLoss, SwaVLoss
from lightly.models.modules import (
    DINOProjectionHead,
    MoCoProjectionHead,
    SimCLRProjectionHead,
    SwaVProjectionHead,
    SwaVPrototypes,
)
from lightly.models.modules.center import center_mean
from lightly.models.utils import update_momentum
from lightly.utils import dist
from lightly.utils.scheduler import cosine_schedule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.backbones.catalogue import Backbone
from retinakit.training.loop import Batch
from retinakit.training.pretraining.method import SHORT_RUN_SHARE, PretrainingMethod
from retinakit.training.pretraining.recipe import JointRecipe
from retinakit.training.pretraining.views import RandomViews

_SMALL_VIEW = 96 / 224
_SWAV_WIDTH = 128
_SHORTEST_MEMORY = 20  # steps; a teacher that follows its student too closely collapses with it


class JointEmbedding(PretrainingMethod):
    """A method that trains an encoder to give views of one image the same embedding."""

    compares_images = True

    def __init__(
        self, backbone: Backbone, recipe: JointRecipe, preprocessing: Preprocessing
    ) -> None:
        size, name = preprocessing.size, backbone.architecture
        resizable = timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])
        built = backbone
        if resizable and recipe.views.small:
            built = replace(backbone, options=backbone.options | {"dynamic_img_size": 1})
        super().__init__(built.network(1, size), backbone.options)
        small = max(32, round(size * _SMALL_VIEW))
        if resizable:
            patch = self.network.encoder.patch_embed.patch_size[0]
            small = patch * max(1, round(small / patch))
        elif timm.get_pretrained_cfg(name).fixed_input_size:
            small = size
        self.views = RandomViews(recipe.views, preprocessing, large=2, small_size=small)
        self.recipe = recipe
        self.build(self.network.head.in_features)

    @abstractmethod
    def build(self, width: int) -> None:
        """Add the method's own parts, for features of this `width`."""

    def encoded(self, encoder: nn.Module, batch: Batch) -> Tensor:
        """The (views * B, width) features, those of the two large views first."""
        sizes = (batch[name] for name in ("large", "small") if name in batch)
        return torch.cat([encoder(self.normalised(views)) for views in sizes])


class SimCLR(JointEmbedding):
    """Chen et al. 2020: tell an image's other view from those of other images."""

    def build(self, width: int) -> None:
        self.head = SimCLRProjectionHead(width, self.recipe.hidden, self.recipe.outputs)
        self.loss = NTXentLoss(self.recipe.temperature, gather_distributed=dist.world_size() > 1)

    def forward(self, batch: Batch) -> Tensor:
        projected = self.head(self.encoded(self.network.encoder, batch))
        with self.in_full_precision():
            loss: Tensor = self.loss(*projected.float().chunk(2))
        return loss

    def collapsed_loss(self, images: int) -> float:
        return math.log(2 * images - 1)


class SwAV(JointEmbedding):
    """Caron et al. 2020: predict the prototypes that an image's other views are assigned to."""

    def build(self, width: int) -> None:
        self.head = SwaVProjectionHead(width, self.recipe.hidden, _SWAV_WIDTH)
        self.prototypes = SwaVPrototypes(_SWAV_WIDTH, self.recipe.outputs)
        # Lightly gives them a bias, with which a score would be no cosine.
        self.prototypes.heads[0].bias = None
        self.prototypes.normalize()
        together = dist.world_size() > 1
        self.loss = SwaVLoss(self.recipe.temperature, sinkhorn_gather_distributed=together)

    def forward(self, batch: Batch) -> Tensor:
        projected = self.head(self.encoded(self.network.encoder, batch))
        with self.in_full_precision():
            scores = self.prototypes(normalize(projected.float())).split(len(batch["large"]))
            loss: Tensor = self.loss(scores[:2], scores[2:])
        return loss.squeeze()

    def before_update(self) -> None:
        self.hold_at_first(self.prototypes)

    def after_update(self) -> None:
        self.prototypes.normalize()

    def collapsed_loss(self, images: int) -> float:
        return math.log(self.recipe.outputs)


class TeacherStudent(JointEmbedding):
    """A student learns from a teacher that is its own moving average."""

    student: nn.ModuleList
    teacher: nn.ModuleList
    """Each an encoder and its head."""

    def outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The student's outputs for every view, and the teacher's for the large ones."""
        with torch.no_grad():
            # `Network` takes frozen batch norm out of training, but nothing else would update it.
            encoder, head = self.teacher.train(self.training)
            taught = head(encoder(self.normalised(batch["large"])))
        encoder, head = self.student
        return head(self.encoded(encoder, batch)), taught

    def after_update(self) -> None:
        memory = max(_SHORTEST_MEMORY, SHORT_RUN_SHARE * self.steps)
        start = min(self.recipe.momentum, 1 - 1 / memory)
        update_momentum(
            self.student, self.teacher, cosine_schedule(self.step, self.steps + 1, start, 1.0)
        )


class DINO(TeacherStudent):
    """Caron et al. 2021: match the teacher's centred and sharpened distribution."""

    def build(self, width: int) -> None:
        hidden, outputs = self.recipe.hidden, self.recipe.outputs
        # Lightly's head uses a deprecated weight norm, which also cannot be copied.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            # Retinal images look so alike that, without batch norm, a short run collapses.
            settings = {"output_dim": outputs, "batch_norm": True}
            heads = [DINOProjectionHead(width, hidden, **settings) for _ in range(2)]
        heads[1].load_state_dict(heads[0].state_dict())
        self.student = nn.ModuleList([deepcopy(self.network.encoder), heads[0]])
        # The teacher is the better of the two, and is kept.
        self.teacher = nn.ModuleList([self.network.encoder, heads[1]]).requires_grad_(False)
        self.loss = DINOLoss(outputs, teacher_temp=self.recipe.temperature)

    def forward(self, batch: Batch) -> Tensor:
        learnt, taught = (torch.split(x.float(), len(batch["large"])) for x in self.outputs(batch))
        if not self.step:
            # From a centre of zeros, the first targets would be one answer for every image.
            self.loss.center.copy_(center_mean(torch.stack(taught), dim=(0, 1)))
        with self.in_full_precision():
            loss: Tensor = self.loss(taught, learnt)
        return loss

    def before_update(self) -> None:
        self.hold_at_first(self.student[1].get_submodule("last_layer"))

    def collapsed_loss(self, images: int) -> float:
        return math.log(self.recipe.outputs)


class MoCo(TeacherStudent):
    """MoCo v3 (Chen, Xie and He 2021): pick the teacher's key for an image's other view."""

    def build(self, width: int) -> None:
        hidden, outputs = self.recipe.hidden, self.recipe.outputs
        encoder = self.network.encoder
        if hasattr(encoder, "patch_embed"):  # the paper's cure for unstable transformers
            encoder.patch_embed.requires_grad_(False)
        head = MoCoProjectionHead(width, hidden, outputs, num_layers=3, batch_norm=True)
        self.student = nn.ModuleList([encoder, head])
        self.teacher = deepcopy(self.student).requires_grad_(False)
        self.predictor = MoCoProjectionHead(outputs, hidden, outputs, batch_norm=True)

    def forward(self, batch: Batch) -> Tensor:
        learnt, taught = self.outputs(batch)
        first, second = self.predictor(learnt).chunk(2)
        with self.in_full_precision():
            keys = taught.chunk(2)
            return (self._contrast(first, keys[1]) + self._contrast(second, keys[0])) / 2

    def _contrast(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Lightly's NT-Xent would set queries against each other too, which MoCo does not."""
        if dist.world_size() > 1:
            keys = torch.cat(dist.gather(keys))
        scores = normalize(queries.float()) @ normalize(keys.float()).T / self.recipe.temperature
        own = torch.arange(len(queries), device=scores.device) + dist.rank() * len(queries)
        return cross_entropy(scores, own)

    def collapsed_loss(self, images: int) -> float:
        return math.log(images)


JOINT_METHODS: dict[str, type[JointEmbedding]] = {
    "simclr": SimCLR,
    "swav": SwAV,
    "dino": DINO,
    "moco": MoCo,
}
