"""A U-Net whose encoder is the front of ResNet-18, cut down to what two cores can afford."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

KIND_COUNT = 5
SHAPE_COUNT = 4  # centre, foreground, and the way to the centre in x and y
FINE_WIDTH = 32
OFFSET_UNIT_PX = 4
IMAGENET_SPREAD = 0.226


def _layer(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after))


class Block(nn.Module):
    """ResNet's basic block, under the names that its published weights use."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _layer(before, after, stride=after // before)
        self.conv2, self.bn2 = _layer(after, after)
        self.downsample = _layer(before, after, 1, 2) if after > before else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(x)).relu_()
        return self.bn2(self.conv2(inner)).add_(self.downsample(x)).relu_()


class NucleiNet(nn.Module):
    """Darkness (1 − RGB) in, so that zero padding looks like empty glass.

    Both outputs are coarser than the picture, and hold 2 × 2 finer pixels in their channels:
    shapes unfold to the picture's resolution, and labels (kind and DAB) to half of it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _layer(3, 64, 6, 2)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(*widths)) for widths in ((64, 64), (64, 128), (128, 256))
        )
        self.narrow = nn.ModuleList(
            [_layer(256, 128, 1), _layer(96, 64, 1), _layer(64, FINE_WIDTH, 1)]
        )
        self.detail = _layer(64, FINE_WIDTH, 1)
        self.up = nn.ModuleList([_layer(128, 96), _layer(64, 64), _layer(FINE_WIDTH, FINE_WIDTH)])
        self.shape_head = nn.Conv2d(FINE_WIDTH, 4 * SHAPE_COUNT, 1)
        self.label_head = nn.Conv2d(64, 4 * (KIND_COUNT + 1), 1)
        with torch.no_grad():
            self.shape_head.bias[:8] = torch.tensor([-3.0, -1.5]).repeat_interleave(4)

    def forward(self, darkness: Tensor) -> tuple[Tensor, Tensor]:
        half = self.bn1(self.conv1(darkness)).relu_()
        quarter = self.layer1(F.max_pool2d(half, 2))
        eighth = self.layer2(quarter)
        levels = [self.layer3(eighth)]
        skips = eighth, quarter, self.detail(half)
        for narrow, up, skip in zip(self.narrow, self.up, skips, strict=True):
            levels.append(up(F.interpolate(narrow(levels[-1]), scale_factor=2.0) + skip).relu_())
        return self.shape_head(levels[-1]), self.label_head(levels[-2])

    def start_from_imagenet(self, resnet: Path) -> None:
        """Take the encoder's weights from a ResNet-18 in the safetensors format."""
        weights = load_file(resnet)
        # A 6 × 6 stem costs about half as much in 8 bits. It takes in the row and column it loses.
        stem = weights["conv1.weight"] / -IMAGENET_SPREAD
        stem[..., 1, :] += stem[..., 0, :]
        stem[..., 1] += stem[..., 0]
        weights["conv1.weight"] = stem[..., 1:, 1:]
        own = self.state_dict()
        self.load_state_dict({k: v for k, v in weights.items() if k in own}, strict=False)


def load(path: Path) -> NucleiNet:
    """Read weights that training saved."""
    network = NucleiNet()
    network.load_state_dict(load_file(path))
    return network
