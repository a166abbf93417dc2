"""Random views of the tiles: other angles, stains, scanners and a simulated DAB marker.

No labelled colorectal immunohistochemistry is public. So part of each batch loses its eosin
and gains a brown membrane on some of its lymphocytes.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from training.nuclei.tiles import IMMUNE, SIDE, STROMAL, UNLABELLED

# Optical density of haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001).
STAINS = ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))
IHC_SHARE = 0.35


@dataclass(frozen=True)
class Batch:
    """Pictures and targets at 0.5 µm a pixel, each shaped (tile, channel, y, x)."""

    rgb: Tensor
    centre: Tensor
    foreground: Tensor
    kind: Tensor
    dab: Tensor


def _uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(len(like), channels, 1, 1, device=like.device).uniform_(low, high)


def _chance(like: Tensor, probability: float) -> Tensor:
    return _uniform(like, 0, 1) < probability


def _clouds(like: Tensor, grain: int) -> Tensor:
    count, _, height, width = like.shape
    noise = torch.randn(count, 1, height // grain, width // grain, device=like.device)
    return F.interpolate(noise, (height, width), mode="bilinear")


def _blur(image: Tensor) -> Tensor:
    return F.avg_pool2d(F.pad(image, (1, 1, 1, 1), mode="replicate"), 3, 1)


def _crop(smooth: Tensor, sharp: Tensor, chosen: list[int], side: int) -> tuple[Tensor, Tensor]:
    like = smooth.new_empty(len(chosen))
    angle = _uniform(like, 0, 2 * math.pi).flatten()
    zoom = (_uniform(like, -0.2, 0.2) + _uniform(like, -0.08, 0.08, 2)).exp().flatten(1)
    zoom = zoom * 2 * side / SIDE
    zoom[:, 0] *= _uniform(like, -1, 1).flatten().sign()
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    matrix = torch.cat([turn * zoom[:, None], _uniform(like, -0.8, 0.8, 2)[..., 0]], 2)

    def sample(planes: Tensor, length: int, mode: str) -> Tensor:
        grids = F.affine_grid(matrix, [len(chosen), 1, length, length], align_corners=False)
        return torch.cat(
            [
                F.grid_sample(planes[tile, None], grid[None], mode, "reflection", False)
                for tile, grid in zip(chosen, grids, strict=True)
            ]
        )

    return F.avg_pool2d(sample(smooth, 2 * side, "bilinear"), 2), sample(sharp, side, "nearest")


def _membranes(edge: Tensor, number: Tensor, kind: Tensor) -> tuple[Tensor, Tensor]:
    """Return the amount of DAB, and which pixels belong to a marked cell."""

    def for_each_cell() -> Tensor:
        table = torch.rand(len(edge), 4096, device=edge.device)
        return table.gather(1, number.flatten(1).long() % 4096).view_as(edge)

    share = (kind == IMMUNE) * _uniform(edge, 0.1, 1.3) + (kind == STROMAL) * _uniform(
        edge, -0.3, 0.3
    )
    marked = for_each_cell() < share
    reach = _uniform(edge, 1, 6) + 3 * for_each_cell() + 1.5 * _clouds(edge, 4)
    fill = (_uniform(edge, 0, 1) + 0.4 * for_each_cell()).clamp(max=1)
    cover = torch.sigmoid(reach - edge) * torch.lerp(
        torch.sigmoid(edge + 2), edge.new_ones(()), fill
    )
    strength = _uniform(edge, -0.4, 1.2).exp() * (0.5 + for_each_cell())
    amount = marked * cover * strength * (_uniform(edge, 0, 0.4) * _clouds(edge, 2)).exp()
    amount = torch.lerp(amount, _blur(amount), _uniform(edge, 0.3, 1))
    haze = _uniform(edge, -0.1, 0.15).relu() * (1 + _clouds(edge, 32)).relu()
    spill = _uniform(edge, -0.2, 0.4).relu() * _blur(_blur(_blur(amount)))
    specks = _uniform(edge, -1, 2).relu() * (_clouds(edge, 2) - 1).relu() * (_clouds(edge, 16) > 1)
    return amount + haze + spill + specks, marked


def _restain(rgb: Tensor, dab: Tensor, ihc: Tensor) -> Tensor:
    stains = torch.tensor(STAINS, device=rgb.device)
    amounts = torch.einsum("bchw,cs->bshw", -rgb.clamp(min=0.01).log(), stains.inverse())
    jittered = amounts * _uniform(rgb, -0.45, 0.45, 3).exp() + _uniform(rgb, -0.04, 0.04, 3)
    counterstain = (amounts[:, :1] + _uniform(rgb, -0.1, 0.4) * amounts[:, 1:2]).relu()
    counterstain = counterstain ** _uniform(rgb, 0.8, 1.5) * _uniform(rgb, -1.0, 0.4).exp()
    amounts = torch.where(ihc, torch.cat([counterstain, 0 * dab, dab], 1), jittered)
    vectors = stains + 0.05 * torch.randn(len(rgb), 3, 3, device=rgb.device)
    greyer = ihc[..., 0] * _uniform(rgb, 0, 0.35)[..., 0]
    vectors = torch.lerp(vectors, vectors.mean(2, keepdim=True), greyer)
    return (-torch.einsum("bshw,bsc->bchw", amounts, vectors)).exp().clamp(0, 1)


def _compress(rgb: Tensor) -> Tensor:
    """Imitate JPEG: halve the colour's resolution and round the brightness's 8 × 8 cosines."""
    index = torch.arange(8.0, device=rgb.device)
    basis = (math.pi * (index + 0.5) * index[:, None] / 8).cos() / 2
    basis[0] /= math.sqrt(2)
    grey = rgb.mean(1, keepdim=True)
    colour = F.interpolate(F.avg_pool2d(rgb - grey, 2), scale_factor=2.0, mode="bilinear")
    blocks = F.unfold(grey, 8, stride=8).mT.unflatten(2, (8, 8))
    step = _uniform(rgb, 0.1, 1) * (10 + 7 * (index + index[:, None])) / 255
    blocks = basis.T @ ((basis @ blocks @ basis.T / step).round() * step) @ basis
    return F.fold(blocks.flatten(2).mT, rgb.shape[2:], 8, stride=8) + colour


def _rescan(rgb: Tensor) -> Tensor:
    rgb = torch.lerp(rgb, _blur(rgb), _uniform(rgb, -0.8, 1) * _chance(rgb, 0.7))
    rgb = torch.lerp(rgb.mean(1, keepdim=True), rgb, _uniform(rgb, 0.7, 1.25)).clamp(0, 1)
    rgb = rgb ** _uniform(rgb, -0.25, 0.25).exp() * _uniform(rgb, 0.88, 1.05)
    rgb = rgb * _uniform(rgb, 0.97, 1.03, 3) + _uniform(rgb, -0.02, 0.02).relu() * torch.randn_like(
        rgb
    )
    return torch.where(_chance(rgb, 0.5), _compress(rgb), rgb).clamp(0, 1)


def random_view(
    smooth: Tensor, sharp: Tensor, chosen: list[int], side: int, plain_share: float
) -> Batch:
    """Cut one view `side` pixels wide from the `tiles.planes` of each chosen tile.

    `plain_share` of the views keep their own colours.
    """
    smooth, sharp = _crop(smooth, sharp, chosen, side)
    rgb, centre, foreground, edge = smooth.split([3, 1, 1, 1], 1)
    number, kind = sharp.split(1, 1)
    plain = _chance(rgb, plain_share) if plain_share else torch.tensor(False)
    ihc = _chance(rgb, IHC_SHARE) & ~plain
    dab, marked = _membranes(edge, number, kind)
    return Batch(
        rgb=torch.where(plain, rgb, _rescan(_restain(rgb, dab, ihc))),
        centre=centre,
        foreground=foreground,
        kind=torch.where(edge < 1, kind, UNLABELLED).long(),
        dab=(marked & ihc).float(),
    )
