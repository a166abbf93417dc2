"""Train the nuclei network: python -m training.nuclei.train DATA OUT.safetensors."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.nuclei import tiles
from training.nuclei.loss import loss
from training.nuclei.network import NucleiNet, load
from training.nuclei.views import View, odds, random_view

SAVE_EVERY = 250


def batches(labelled: list[tiles.Tile], size: int, side: int, seed: list[int]) -> Iterator[View]:
    random, chances = np.random.default_rng(seed), odds(labelled)
    while True:
        chosen = random.choice(len(labelled), size, p=chances)
        views = [random_view(random, labelled[index], side) for index in chosen]
        yield View(*(torch.from_numpy(np.stack(field)) for field in zip(*views, strict=True)))


@dataclass(frozen=True)
class Plan:
    steps: int
    minutes: float
    rate: float
    batch_size: int
    side: int
    seed: int
    out: Path


def _work(
    worker: int, network: NucleiNet, labelled: list[tiles.Tile], plan: Plan, done: Tensor
) -> None:
    """Step the shared weights until the plan is spent. The first worker saves their average."""
    source = batches(labelled, plan.batch_size, plan.side, [plan.seed, worker])
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99), use_buffers=True)
    optimiser = torch.optim.AdamW(network.parameters(), 0, (0.9, 0.99), 1e-8, 0.03, fused=True)
    started, recent, progress = time.monotonic(), [], 0.0
    while progress < 1:
        step, seconds = int(done.add_(1)), time.monotonic() - started
        progress = min(1, max(step / plan.steps, seconds / 60 / plan.minutes))
        optimiser.param_groups[0]["lr"] = plan.rate * min(step / 200, 1, 1.5 * (1 - progress))
        views = next(source)
        shape, label = network(views.darkness.contiguous(memory_format=torch.channels_last))
        total = loss(shape, label, views)
        optimiser.zero_grad()
        total.backward()
        optimiser.step()
        if worker == 0:
            average.update_parameters(network)
            recent.append(total.item())
            if len(recent) == SAVE_EVERY or progress == 1:
                weights = average.module.state_dict()
                save_file({name: each.contiguous() for name, each in weights.items()}, plan.out)
                print(f"step {step}: loss {np.mean(recent):.3f}, {seconds:.0f} s", flush=True)
                recent.clear()


def train(network: NucleiNet, labelled: list[tiles.Tile], plan: Plan, workers: int) -> None:
    """Each worker has a core, and updates the same weights without waiting for the others.

    On a busy machine that is much faster than threads, which meet after every layer.
    """
    network.to(memory_format=torch.channels_last).share_memory()
    done = torch.zeros((), dtype=torch.int64).share_memory_()
    arguments = network, labelled, plan, done
    torch.multiprocessing.start_processes(_work, arguments, workers, start_method="fork")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("--imagenet", type=Path, help="ResNet-18's weights, to start afresh")
    origin.add_argument("--start", type=Path, help="a trained network to refine")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--minutes", type=float, default=np.inf, help="fit the steps into this")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rate", type=float, default=3e-3)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--side", type=int, default=128, help="of a view, in pixels")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hold-out", action="store_true", help="keep tiles for choosing settings")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)  # the weights of dead channels would slow a CPU to a crawl
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    labelled = tiles.consep(options.data, "train")
    if options.hold_out:
        labelled = [tile for tile in labelled if tile.name not in tiles.HELD_OUT]
    labelled += tiles.breast(options.data) + tiles.textures(options.data)
    if options.start:
        network = load(options.start)
    else:
        network = NucleiNet()
        network.start_from_imagenet(options.imagenet)
    plan = Plan(*(getattr(options, field.name) for field in fields(Plan)))
    train(network, labelled, plan, options.workers)


if __name__ == "__main__":
    main()
