"""A screener small enough to build in a second."""

import torch

from retinakit.clinical.conditions import CLASS_COUNT
from retinakit.models.screener_outputs import ATTRIBUTES
from retinakit.training.screener.folder import write_screener
from retinakit.training.screener.network import ScreenerNetwork

ARCHITECTURE = "test_efficientnet"


class _WithLandmarks(ScreenerNetwork):
    """Untrained masks show nothing, so it draws a disc and a fovea where a left eye has them."""

    def predict(self, pixels):
        prediction = super().predict(pixels)
        side = int(prediction.masks.shape[-1])
        y, x = torch.meshgrid(*[(torch.arange(side) + 0.5) / side] * 2, indexing="ij")
        drawn = torch.zeros(4, side, side)
        drawn[:2] = torch.stack([10 * (torch.hypot(x - at, y - 0.5) < 0.1) for at in (0.2, 0.5)])
        return prediction._replace(masks=prediction.masks + drawn)


def write_tiny_screener(folder):
    """It takes every picture for a good photograph of a healthy eye, whose side it cannot tell."""
    torch.manual_seed(0)
    network = _WithLandmarks(ARCHITECTURE, pretrained=False)
    with torch.no_grad():  # untrained batch norm lets the picture fade away
        for _ in range(30):
            network(255 * torch.rand(4, 1, 1, 3) * torch.rand(4, 64, 64, 1))
    network.head.weight.data.normal_(0, 0.001)  # or the self-test would refuse it
    network.head.bias.data[:CLASS_COUNT] = torch.tensor([2.0] + [-6.0] * (CLASS_COUNT - 1))
    network.attribute_head.bias.data[1 : len(ATTRIBUTES)] = -6
    write_screener(network, folder, name="tiny", architecture=ARCHITECTURE, size=160)
    return folder
