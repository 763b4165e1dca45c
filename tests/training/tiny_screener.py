"""A screener small enough to build in a second."""

import torch

from retinakit.clinical.conditions import CLASS_COUNT, CONDITION_IDS
from retinakit.training.network import Network
from retinakit.training.recipe import Sizes
from retinakit.training.screener.folder import Networks, write_screener
from retinakit.training.screener.lesion_network import LesionNetwork
from retinakit.training.screener.readouts import Readouts


def write_tiny_screener(folder):
    """It takes every eye for healthy."""
    torch.manual_seed(0)
    network = Network("test_convnext", CLASS_COUNT + len(CONDITION_IDS), pretrained=False)
    network.head.weight.data.normal_(0, 0.01)  # or the self-test would refuse it
    network.head.bias.data[:CLASS_COUNT] = torch.tensor([2.0] + [-3.0] * (CLASS_COUNT - 1))
    write_screener(
        Networks(network, Readouts(network), LesionNetwork()),
        folder,
        name="tiny",
        architecture="test_convnext",
        sizes=Sizes(first_look=64, second_look=96, lesions=160),
    )
    return folder
