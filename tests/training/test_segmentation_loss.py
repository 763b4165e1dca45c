import torch

from retinakit.training.segmentation.loss import cup_of_ratio, segmentation_loss
from retinakit.training.segmentation.recipe import Part


def test_unknown_masks_and_uncertain_kinds_have_no_gradient():
    part = Part(classes=["vessel", "artery", "vein"], kinds={"vessel": ["artery", "vein"]})
    # The pixels are background, an artery, a vein, a crossing and an uncertain vessel.
    masks = torch.tensor([[0.0, 1, 1, 1, 1], [0, 1, 0, 1, 0], [0, 0, 1, 1, 0]])[None, :, None]
    batch = {"masks": masks.repeat(2, 1, 1, 1), "known": torch.tensor([[1.0, 1, 1], [1, 0, 0]])}
    logits = torch.zeros(2, 3, 1, 5, requires_grad=True)
    segmentation_loss(logits, batch, part, use_ratios=False).backward()
    pushed = -logits.grad[:, :, 0].sign()
    assert pushed[0].tolist() == [[-1, 1, 1, 1, 1], [0, 1, -1, 0, 0], [0, -1, 1, 0, 0]]
    assert pushed[1].tolist() == [[-1, 1, 1, 1, 1], [0] * 5, [0] * 5]


def test_a_cup_is_cut_to_its_ratio():
    y, x = torch.meshgrid(*[torch.arange(64.0) - 31.3] * 2, indexing="ij")
    disc = (20 - torch.hypot(x, y)).repeat(2, 1, 1)
    cups = cup_of_ratio(disc, disc - 12, torch.tensor([0.3, 0.7]))
    assert cups.amax(dim=2).sum(dim=1).tolist() == [12, 28]
