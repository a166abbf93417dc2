"""What the network is asked to get right. Each kind of label teaches only what it knows."""

import torch
from torch import Tensor
from torch.nn import functional as F

from training.nuclei.network import KIND_COUNT, OFFSET_UNIT_PX
from training.nuclei.tiles import DEBRIS, EPITHELIAL, STROMAL, TUMOUR, UNLABELLED, Labels
from training.nuclei.views import View

# By label, from tumour to unlabelled. Debris is rare, and is otherwise read as immune.
KIND_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 2.5, 0.7, 0.0)


def _mean(values: Tensor, weights: Tensor, least_weight: float = 50) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=least_weight)


def _shape_loss(shape: Tensor, views: View) -> Tensor:
    bce = F.binary_cross_entropy_with_logits
    centre, foreground, offset = shape.split([1, 1, 2], 1)
    outlined = (views.labels == Labels.OUTLINES.value).float()
    pointed = (views.labels == Labels.POINTS.value).float()
    found, true = foreground.sigmoid() * outlined, views.foreground * outlined
    overlap = (2 * (found * true).sum() + 50) / (found.sum() + true.sum() + 50)
    miss = F.smooth_l1_loss(offset, views.offset / OFFSET_UNIT_PX, reduction="none", beta=0.25)
    return (
        10 * bce(centre, views.centre, outlined + 0.25 * pointed)
        + 2 * bce(foreground, views.foreground, outlined)
        + (1 - overlap)
        + 0.6 * _mean(miss, true * (views.kind != UNLABELLED))
    )


def _texture_loss(log_p: Tensor, centre: Tensor, views: View) -> Tensor:
    """Teach from a tile's one label, at the nuclei that the network itself sees there."""
    epithelium = log_p[:, :2].logsumexp(1, keepdim=True)
    # Tumour and mucosa hold other cells too, so their labels only say which epithelium it is.
    which = torch.where(views.texture == TUMOUR, log_p[:, :1], log_p[:, 1:2]) - epithelium
    glands = (views.texture == TUMOUR) | (views.texture == EPITHELIAL)
    other = log_p[:, 2:].logsumexp(1, keepdim=True) * (views.texture == STROMAL)
    other = other + log_p[:, DEBRIS, None] * (views.texture == DEBRIS)
    losses = -(which * epithelium.detach().exp() * glands + 0.5 * other)
    return (losses * centre).sum()


def _pale_mucosa_loss(shape: Tensor, views: View) -> Tensor:
    """The paler part of a tile of mucosa is mucin and cytoplasm, and holds no nucleus."""
    darkness = F.avg_pool2d(views.darkness[:, :1], 5, 1, 2)
    usual = darkness.flatten(1).quantile(0.45, dim=1).view(-1, 1, 1, 1)
    empty = (darkness < usual) & (views.texture == EPITHELIAL)
    return (F.softplus(shape[:, :2]) * empty).mean() * 6


def loss(shape: Tensor, label: Tensor, views: View) -> Tensor:
    shape = F.pixel_shuffle(shape, 2)
    label = F.pixel_shuffle(label, 2)
    # Labels are read at centres. This weight also makes a small nucleus count as a large one.
    centre, kind = F.avg_pool2d(views.centre, 2), views.kind[..., ::2, ::2]
    weight = label.new_tensor(KIND_WEIGHTS)[kind] * (0.15 + centre)
    log_p = label[:, :KIND_COUNT].log_softmax(1)
    by_label = torch.cat([log_p, log_p[:, :2].logsumexp(1, keepdim=True), 0 * log_p[:, :1]], 1)
    dab = F.binary_cross_entropy_with_logits(
        label[:, KIND_COUNT:], views.dab[..., ::2, ::2], reduction="none"
    )
    seen = F.avg_pool2d(shape[:, :1].detach().sigmoid(), 2)
    return (
        _shape_loss(shape, views)
        + _pale_mucosa_loss(shape, views)
        + 0.6 * _mean(-by_label.gather(1, kind), weight)
        # Wherever the network sees a nucleus, rightly or not, it must know if DAB marks it.
        + 0.8 * _mean(dab, weight + 2 * seen * (kind == UNLABELLED))
        + 0.6 * _texture_loss(log_p, seen, views) / weight.sum().clamp(min=50)
    )
