"""What `--backbone` may name, and the network that each gives."""

import difflib
import re
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import timm

from retinakit.clinical.conditions import CLASS_COUNT
from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.card import Card, TrainingSource, model_folder
from retinakit.training.backbones.folder import DECODER, ENCODER, RECORD, read_record
from retinakit.training.backbones.hub import fetching
from retinakit.training.backbones.transformers_mae import (
    CONFIG,
    IMAGENET_MAE,
    MaeConfig,
    fetch,
    weights_in,
)
from retinakit.training.backbones.weights import (
    DINOV2,
    MAE,
    Options,
    Weights,
    download_retfound,
    graph_weights,
    load_exactly,
    read_checkpoint,
    read_tensors,
    with_positions_for,
)
from retinakit.training.network import Network
from retinakit.training.screener.network import ScreenerNetwork

SHORT_NAMES = {
    "vgg19": "vgg19.tv_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet101": "resnet101.a1_in1k",
    "densenet121": "densenet121.tv_in1k",
    "inception_v3": "inception_v3.tv_in1k",
    "clip_vit_b16": "vit_base_patch16_clip_quickgelu_224.openai",
    "dinov2_l": DINOV2,
    "swin_b": "swin_base_patch4_window7_224.ms_in22k_ft_in1k",
    "xception": "legacy_xception.tf_in1k",
    "inception_resnet_v2": "inception_resnet_v2.tf_in1k",
}
RETFOUND_NAMES = (
    *("RETFound_mae_natureCFP", "RETFound_mae_natureOCT"),
    *("RETFound_mae_meh", "RETFound_mae_shanghai"),
    *("RETFound_dinov2_meh", "RETFound_dinov2_shanghai"),
)
_ALIASES = {
    "clip": "clip_vit_b16",
    "clip_openai": "clip_vit_b16",
    "mae_base": "facebook/vit-mae-base",
    "mae_large": "facebook/vit-mae-large",
    "retfound": "RETFound_mae_natureCFP",
    "retfound_cfp": "RETFound_mae_natureCFP",
    "retfound_oct": "RETFound_mae_natureOCT",
    "retfound_dinov2": "RETFound_dinov2_meh",
}
_PAPERS_SIZE = 224


@dataclass(frozen=True)
class Backbone:
    """An encoder's architecture, and where its starting weights come from."""

    name: str
    architecture: str
    """With timm's tag, which also fixes how pixels are normalised."""
    size: int
    """The one it was made for."""
    options: Options = field(default_factory=dict)
    pretrained: bool = True
    weights: Weights | Path | None = None
    """A checkpoint's, or a model folder; otherwise timm's own."""
    preprocessing: Preprocessing | None = None
    training_data: dict[str, TrainingSource] = field(default_factory=dict)
    """The retinal images that it is known to have seen."""
    decoder: Path | None = None
    """A file that may hold a masked autoencoder's decoder too."""

    def size_near(self, wanted: int) -> int:
        """The closest size that suits the weights and leaves out no edge of the picture."""
        if not timm.get_pretrained_cfg(self.architecture).fixed_input_size:
            return wanted
        plain = re.match(r"(?:vit|deit3?)_[a-z0-9]+_patch(\d+)", self.architecture)
        if not plain:  # windows and token mixers are tied to one grid
            return self.size
        patch = int(self.options.get("patch_size", plain[1]))
        return patch * max(1, round(wanted / patch))

    def options_at(self, size: int) -> Options:
        """timm's options for images of this size."""
        fixed = timm.get_pretrained_cfg(self.architecture).fixed_input_size
        return self.options | ({"img_size": size} if fixed else {})

    def network(self, outputs: int, size: int, *, drop_path: float = 0.0) -> Network:
        """Build the network with its starting weights and a new head of zeros."""
        from_hub = self.pretrained and self.weights is None
        with fetching(self.architecture) if from_hub else nullcontext():
            network = Network(
                self.architecture,
                outputs,
                pretrained=from_hub,
                drop_path=drop_path,
                options=self.options_at(size),
            )
        weights = self.weights
        if isinstance(weights, Path):
            stored = graph_weights(weights, Card.read(weights).graphs["encoder"], network)
            own = (name for name in stored if name.startswith("encoder."))
            weights = {name.removeprefix("encoder."): stored[name] for name in own}
        if weights is not None:
            load_exactly(network.encoder, with_positions_for(network.encoder, weights), self.name)
        return network


def find_backbone(name: str, *, pretrained: bool = True) -> Backbone:
    """The backbone for a folder, a checkpoint, a short name or a timm name."""
    if folder := model_folder(name):
        card = Card.read(folder)
        graph = card.graphs["encoder"]
        return Backbone(
            name,
            graph.architecture,
            graph.preprocessing.size,
            graph.options,
            weights=folder,
            preprocessing=graph.preprocessing,
            training_data=card.training_data,
        )
    if Path(name, RECORD).is_file():
        return _from_pretraining(name, Path(name))
    if Path(name, CONFIG).is_file():
        return _from_transformers(name, Path(name))
    if Path(name).is_file():
        return _from_checkpoint(name, Path(name))
    known = {_plain(each): each for each in (*SHORT_NAMES, *RETFOUND_NAMES)}
    known |= {_plain(alias): each for alias, each in _ALIASES.items()}
    name = known.get(_plain(name.removeprefix("YukunZhou/")), name)
    if name in IMAGENET_MAE:
        if pretrained:
            return _from_transformers(name, fetch(name))
        return Backbone(name, IMAGENET_MAE[name], _PAPERS_SIZE, pretrained=False)
    if name in RETFOUND_NAMES:
        if pretrained:
            return _from_checkpoint(name, download_retfound(name))
        if "dinov2" in name:
            return Backbone(name, DINOV2, _PAPERS_SIZE, pretrained=False)
        return Backbone(name, MAE, _PAPERS_SIZE, {"global_pool": "avg"}, pretrained=False)
    return _from_timm(name, pretrained)


def deciding_files(name: str) -> list[Path]:
    """The files on this machine that change whenever a backbone's weights do."""
    if folder := model_folder(name):
        return [folder / "card.json"]
    candidates = (Path(name), Path(name, RECORD), weights_in(Path(name)))
    return [path for path in candidates if path.is_file()][:1]


def rebuild_network(folder: Path, member: str = "encoder") -> Network:
    """The PyTorch network, head included, that one of a model folder's graphs computes."""
    card = Card.read(folder)
    graph = card.graphs[member]
    if card.is_screener and card.judgement is None:
        network: Network = ScreenerNetwork(
            graph.architecture, pretrained=False, options=graph.options
        )
    else:
        outputs = len(card.classes) + CLASS_COUNT * card.is_screener or 1
        network = Network(graph.architecture, outputs, pretrained=False, options=graph.options)
    load_exactly(network, graph_weights(folder, graph, network), folder / graph.file)
    return network.eval()


def _from_checkpoint(name: str, path: Path) -> Backbone:
    architecture, options, weights = read_checkpoint(path)
    return Backbone(name, architecture, _PAPERS_SIZE, options, weights=weights, decoder=path)


def _from_transformers(name: str, folder: Path) -> Backbone:
    config, backbone = MaeConfig.read(folder), _from_checkpoint(name, weights_in(folder))
    return replace(
        backbone,
        size=config.image_size,
        options=backbone.options | config.options,
        decoder=backbone.decoder if config.has_usual_decoder else None,
    )


def _from_pretraining(name: str, folder: Path) -> Backbone:
    record = read_record(folder)
    return Backbone(
        name,
        record.architecture,
        record.preprocessing.size,
        record.options,
        weights=read_tensors(folder / ENCODER),
        preprocessing=record.preprocessing,
        training_data=record.training_data,
        decoder=folder / DECODER if DECODER in record.checksums else None,
    )


def _from_timm(name: str, pretrained: bool) -> Backbone:
    wanted = SHORT_NAMES.get(name, name.removeprefix("timm/"))
    try:
        config = timm.get_pretrained_cfg(wanted) if timm.is_model(wanted) else None
    except RuntimeError:  # an unknown tag
        config = None
    if config is None:
        choices = [*SHORT_NAMES, *_ALIASES, *timm.list_pretrained()]
        near = "".join(f" Did you mean {x}?" for x in difflib.get_close_matches(name, choices, 1))
        raise RetinakitError(
            f"The backbone {name} is no file, model folder, short name or timm model.{near}"
        )
    if pretrained and not config.has_weights:
        raise RetinakitError(f"timm has no pretrained weights for {wanted}.")
    architecture = ".".join(filter(None, (config.architecture, config.tag)))
    size = _PAPERS_SIZE if "dinov2" in architecture else config.input_size[-1]
    return Backbone(name, architecture, size, pretrained=pretrained)


def _plain(name: str) -> str:
    return re.sub(r"[-_/ ]", "", name.casefold())
