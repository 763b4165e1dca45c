"""Screen fundus photographs, train retinal models and evaluate them."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi, imported on first use, so that `import retinakit` answers at once.
__getattr__, __dir__, _exported = lazy_loader.attach_stub(__name__, __file__)
# These two need PyTorch, which `import *` must not.
__all__ = [name for name in _exported if name not in ("Benchmarked", "Pretrained")]
