"""Expected gradients (Erion et al. 2021): integrated gradients, for one reference at a time."""

from captum.attr import IntegratedGradients
from torch import Tensor

from retinakit.training.network import Network


def path_gradients(
    network: Network, pixels: Tensor, readout: Tensor, reference: Tensor, *, steps: int
) -> Tensor:
    """A (size, size) map whose sum nears the difference in score as `steps` grows.

    The path is integrated by quadrature, not sampled, so that a map is the same on every run.
    """
    shares: Tensor = IntegratedGradients(lambda batch: network(batch) @ readout).attribute(
        pixels[None], reference[None], n_steps=steps, internal_batch_size=2
    )
    return shares[0].sum(dim=-1).float()
