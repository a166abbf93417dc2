"""Train the nuclei network: python -m training.nuclei.train DATA OUT.onnx [--hold-out]."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.nuclei import tiles
from training.nuclei.augment import Batch, random_view
from training.nuclei.network import KIND_COUNT, NucleiNet, export, load

COLON_SHARE = 0.75
# By label, from tumour to unlabelled. Rare kinds weigh more.
KIND_WEIGHTS = (1.0, 1.0, 1.5, 1.0, 2.0, 0.7, 0.0)


def loss(shape: Tensor, label: Tensor, batch: Batch, outlined: Tensor) -> Tensor:
    """Sum the four heads' losses. Tiles with points alone teach no foreground."""
    bce = F.binary_cross_entropy_with_logits
    centre = bce(shape[:, :1], batch.centre, 0.4 + 0.6 * outlined)
    foreground = bce(shape[:, 1:], batch.foreground, outlined)
    label = F.interpolate(label, scale_factor=2.0)
    log_p = label[:, :KIND_COUNT].log_softmax(1)
    log_p = torch.cat([log_p, log_p[:, :2].logsumexp(1, keepdim=True), 0 * log_p[:, :1]], 1)
    # Weighting by the centre map makes a small nucleus count as much as a large one.
    weight = log_p.new_tensor(KIND_WEIGHTS)[batch.kind] * (0.15 + batch.centre)
    kind = -(log_p.gather(1, batch.kind) * weight).sum() / weight.sum().clamp(min=1)
    dab = bce(label[:, KIND_COUNT:], batch.dab, weight, reduction="sum") / weight.sum().clamp(min=1)
    return 8 * centre + 1.5 * foreground + 0.5 * kind + 0.5 * dab


def train(
    labelled: list[tiles.Tile], steps: int, batch_size: int, side: int, start: Path | None
) -> torch.nn.Module:
    """Return the running average of the weights. A GPU is used when there is one."""
    torch.manual_seed(0)
    gpu = torch.cuda.is_available()
    device = "cuda" if gpu else "cpu"
    torch.backends.cudnn.benchmark = True
    smooth, sharp = (
        torch.from_numpy(np.array(stack)).to(device)
        for stack in zip(*map(tiles.planes, labelled), strict=True)
    )
    outlined = torch.tensor([tile.ids is not None for tile in labelled], device=device).float()
    odds = outlined * torch.tensor([len(tile.xy) + 300.0 for tile in labelled], device=device)
    odds = (
        COLON_SHARE * odds / odds.sum() + (1 - COLON_SHARE) * (1 - outlined) / (1 - outlined).sum()
    )

    odds = odds.cpu()  # drawing on the GPU would make each step wait for the last

    network = (load(start) if start else NucleiNet()).to(device, memory_format=torch.channels_last)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.995), use_buffers=True)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=gpu)
    rate, plain_share = (6e-4, 0.4) if start else (4e-3, 0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.05)
    started = time.monotonic()
    for step in range(steps):
        chosen = torch.multinomial(odds, batch_size, replacement=True)
        batch = random_view(smooth, sharp, chosen.tolist(), side, plain_share)
        with torch.autocast(device, torch.bfloat16, enabled=gpu):
            shape, label = network(batch.rgb.contiguous(memory_format=torch.channels_last))
        total = loss(shape.float(), label.float(), batch, outlined[chosen].view(-1, 1, 1, 1))
        optimiser.zero_grad()
        total.backward()
        optimiser.step()
        schedule.step()
        if step >= steps // 2 and step % 4 == 0:
            average.update_parameters(network)
        if step % 500 == 0:
            print(
                f"step {step}: loss {total.item():.3f}, {time.monotonic() - started:.0f} s",
                flush=True,
            )
    return average.module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--batch-size", type=int, default=48)
    parser.add_argument("--side", type=int, default=192, help="of a view, in pixels")
    parser.add_argument(
        "--hold-out", action="store_true", help="keep tiles for choosing thresholds"
    )
    parser.add_argument("--start", type=Path, help="a trained network to refine")
    options = parser.parse_args()
    labelled = tiles.consep(options.data, "train") + tiles.breast(options.data)
    if options.hold_out:
        labelled = [tile for tile in labelled if tile.name not in tiles.HELD_OUT]
    export(
        train(labelled, options.steps, options.batch_size, options.side, options.start), options.out
    )


if __name__ == "__main__":
    main()
