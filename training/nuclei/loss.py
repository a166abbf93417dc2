"""What the network is asked to get right. Each kind of label teaches only what it knows."""

import torch
from torch import Tensor
from torch.nn import functional as F

from training.nuclei.network import KIND_COUNT, OFFSET_UNIT_PX
from training.nuclei.tiles import DEBRIS, EPITHELIAL, STROMAL, TUMOUR, UNLABELLED, Labels
from training.nuclei.views import View

# By label, from tumour to unlabelled. The rare kinds would be read as tumour and as immune.
KIND_WEIGHTS = (1.0, 2.0, 1.0, 1.0, 2.5, 0.7, 0.0)
DICE_FLOOR_PX = 400
LEAST_EPITHELIAL_SHARE = 0.55  # of the nuclei in a tile of tumour or mucosa


def _mean(values: Tensor, weights: Tensor, least_weight: float = 50) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=least_weight)


def _shape_loss(shape: Tensor, views: View) -> Tensor:
    bce = F.binary_cross_entropy_with_logits
    centre, foreground, offset = shape.split([1, 1, 2], 1)
    outlined = (views.labels == Labels.OUTLINES.value).float()
    pointed = (views.labels == Labels.POINTS.value).float()
    found, true = foreground.sigmoid() * outlined, views.foreground * outlined
    # View by view, so that the few nuclei of loose tissue count for as much as a crowd.
    shared, total = (
        each.sum((1, 2, 3)) + DICE_FLOOR_PX for each in (2 * found * true, found + true)
    )
    miss = F.smooth_l1_loss(offset, views.offset / OFFSET_UNIT_PX, reduction="none", beta=0.25)
    return (
        13 * bce(centre, views.centre, (outlined + 0.25 * pointed) * (1 + views.dab))
        + 4 * bce(foreground, views.foreground, outlined)
        + 3 * (1 - shared / total).mean()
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
    # Without this, nothing in these tiles would speak for epithelium, and their looks would come
    # to mean stroma.
    seen = centre * (centre > 0.2)
    count, found = (x.sum((1, 2, 3), keepdim=True) + 1 for x in (seen, seen * epithelium.exp()))
    lack = (LEAST_EPITHELIAL_SHARE * count / found).log().relu()
    return (losses * centre).sum() + (lack * count * glands).sum()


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
        + 6 * (F.softplus(shape[:, :2]) * views.empty).mean()
        + 0.9 * _mean(-by_label.gather(1, kind), weight)
        # Wherever the network sees a nucleus, rightly or not, it must know if DAB marks it.
        + 2 * _mean(dab, weight + 2 * seen * (kind == UNLABELLED))
        + 1.1 * _texture_loss(log_p, seen, views) / weight.sum().clamp(min=50)
    )
