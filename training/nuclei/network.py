"""A U-Net small enough to read a square millimetre in under a second on two cores."""

import copy
from itertools import pairwise
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTHS = (24, 48, 96, 128)
KIND_COUNT = 5


def _layer(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    )


class NucleiNet(nn.Module):
    """RGB from 0 to 1 in; logits out.

    Centre and foreground have the input's resolution. Kind and DAB have half of it,
    which is enough for values that are read once for each nucleus.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in pairwise((3, *WIDTHS))
        )
        self.context = _layer(WIDTHS[-1], WIDTHS[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(WIDTHS[::-1]))
        self.up = nn.ModuleList(_layer(width, width) for width in WIDTHS[-2::-1])
        self.shape_head = nn.Conv2d(WIDTHS[0], 2 * 4, 1)
        self.label_head = nn.Conv2d(WIDTHS[0], KIND_COUNT + 1, 1)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        x = 1 - rgb  # zero padding then looks like empty glass
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        x = x + self.context(x)
        for narrow, block, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            x = block(F.interpolate(narrow(x), scale_factor=2.0) + skip)
        return F.pixel_shuffle(self.shape_head(x), 2), self.label_head(x)


def load(path: Path) -> NucleiNet:
    """Read an exported network, whose batch normalisation is folded into its convolutions."""
    network = NucleiNet()
    for layer in network.modules():
        if isinstance(layer, nn.Sequential) and isinstance(layer[0], nn.Conv2d):
            layer[1] = nn.Identity()
    rising = [x for pair in zip(network.narrow, network.up, strict=True) for x in pair]
    in_order = [network.down, network.context, *rising, network.shape_head, network.label_head]
    convolutions = [x for part in in_order for x in part.modules() if isinstance(x, nn.Conv2d)]
    graph = onnx.load(path).graph
    arrays = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == "Conv"]
    for convolution, node in zip(convolutions, nodes, strict=True):
        weight, bias = (nn.Parameter(torch.tensor(arrays[name])) for name in node.input[1:])
        convolution.weight, convolution.bias = weight, bias
    return network


def export(network: nn.Module, path: Path) -> None:
    """Write ONNX that takes any height and width divisible by 16."""
    torch.onnx.export(
        copy.deepcopy(network).cpu().eval().to(memory_format=torch.contiguous_format),
        (torch.zeros(1, 3, 64, 64),),
        path,
        input_names=["rgb"],
        output_names=["shape", "label"],
        dynamic_axes={"rgb": {2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )
