"""Train the tissue network: python -m training.tissue.train DATA OUT.onnx."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from training.tissue import tiles
from training.tissue.augment import WINDOW_PX, random_view

BATCH = 64
SOURCE_ODDS = (1.0, 0.45, 0.25)  # of Kather, CoNSeP and breast views, in a class that they have
MIXED_SHARE = 0.2


def _layer(before: int, after: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class TissueNet(nn.Module):
    """Grey windows from 0 to 1 in, shaped (window, 1, y, x); a logit for each class out."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_layer(2, 16, 2), _layer(16, 32, 2))
        self.stages = nn.ModuleList(_layer(width, width) for width in (32, 64, 96))
        self.down = nn.ModuleList([_layer(32, 64, 2), _layer(64, 96, 2), nn.Identity()])
        self.head = nn.Linear(96, len(tiles.CLASSES))

    def forward(self, grey: Tensor) -> Tensor:
        density = -grey.clamp(min=0.02).log()
        centred = density - density.mean((2, 3), keepdim=True)
        texture = centred / (centred.square().mean((2, 3), keepdim=True) + 0.001).sqrt()
        x = torch.cat([texture, 2 * density / (density + 0.2) - 1], 1)
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        for stage, down in zip(self.stages, self.down, strict=True):
            x = down(x + stage(x))
        return self.head(x.mean((2, 3)))


def batches(data: Path) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield views and their classes' shares. Some views join two tiles, as a slide's windows do."""
    sources = [read(data, "train") for read in (tiles.kather_grey, tiles.consep, tiles.breast)]
    labelled = [tile for each in sources for tile in each]
    labels = np.array([tile.label for tile in labelled])
    source = np.repeat(range(len(sources)), [len(each) for each in sources])
    group = len(sources) * labels + source
    odds = np.array(SOURCE_ODDS)[source] / np.bincount(group)[group]
    odds[np.isin(labels, [tiles.CLASSES.index(each) for each in ("adipose", "empty")])] /= 2
    random = np.random.default_rng(0)
    while True:
        chosen = random.choice(len(labelled), BATCH, p=odds / odds.sum())
        views = np.array([random_view(labelled[i], random) for i in chosen])
        shares = np.eye(len(tiles.CLASSES), dtype=np.float32)[labels[chosen]]
        for i in range(int(MIXED_SHARE * BATCH)):
            rows = random.integers(8, WINDOW_PX // 2)
            views[i, :rows] = views[-1 - i, :rows]
            views[i] = np.rot90(views[i].copy(), i)
            shares[i] += (shares[-1 - i] - shares[i]) * rows / WINDOW_PX
        yield torch.from_numpy(views[:, None]), torch.from_numpy(shares)


def train(data: Path, steps: int) -> TissueNet:
    torch.manual_seed(0)
    network = TissueNet().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps, pct_start=0.1)
    for step, (views, shares) in zip(range(steps), batches(data), strict=False):
        loss = F.cross_entropy(network(views), shares, label_smoothing=0.05)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step}: loss {loss.item():.3f}, {time.process_time():.0f} s", flush=True)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=9_000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    network = train(options.data, options.steps).to(memory_format=torch.contiguous_format)
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(1)).eval(),
        (torch.zeros(2, 1, WINDOW_PX, WINDOW_PX),),
        options.out,
        input_names=["grey"],
        output_names=["probabilities"],
        dynamic_axes={"grey": {0: "window"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
