"""`retinakit.load_encoder`: any backbone as a PyTorch module, for code of your own."""

from typing import TYPE_CHECKING

from retinakit.files import StrPath
from retinakit.workflows.extras import require_training

if TYPE_CHECKING:
    from retinakit.training.encoder import Encoder, Transform


def load_encoder(
    name: StrPath = "bundled", *, fundus: bool = True
) -> tuple["Encoder", "Transform"]:
    """A network from (B, 3, H, W) tensors to pooled features, and its transform from a PIL image.

    `name` is anything that `--backbone` takes. The network is a `torch.nn.Module` in evaluation
    mode. The transform cuts out a photograph's round field; without `fundus`, as for OCT, it keeps
    the whole picture.
    """
    require_training("Loading an encoder")
    from retinakit.training.encoder import build_encoder

    return build_encoder(str(name), fundus=fundus)
