"""Name the extra that brings PyTorch, where a command cannot go on without it."""

from importlib.util import find_spec

from retinakit.errors import MissingExtraError


def require_training(purpose: str) -> None:
    """Refuse to go on without the `train` extra, and say that `purpose` needs it."""
    if not all(map(find_spec, ("torch", "timm", "accelerate", "onnx", "lightly", "captum"))):
        raise MissingExtraError.needed_by(purpose, "train")
