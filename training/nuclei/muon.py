"""Muon (Jordan et al. 2024), for convolutions that a batch norm follows."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
LEAST_VARIANCE = 1e-4  # of the largest; weaker directions are noise, and are not raised in full


def _orthogonal(matrix: Tensor) -> Tensor:
    """Make the singular values equal. On a CPU this beats the usual Newton-Schulz iteration."""
    variances, axes = torch.linalg.eigh(matrix @ matrix.T)
    gains = (variances.clamp(min=0) + LEAST_VARIANCE * variances[-1] + 1e-20).rsqrt()
    return (axes * gains) @ axes.T @ matrix


class Muon:
    """Turns each layer's weights and keeps their norm, which the batch norm makes irrelevant."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self._layers = [(each, torch.zeros_like(each), each.detach().norm()) for each in weights]

    @torch.no_grad()
    def step(self, angle: float) -> None:
        """Turn by `angle` radians, and clear the gradients."""
        for weights, momentum, norm in self._layers:
            assert weights.grad is not None
            momentum.lerp_(weights.grad, 1 - MOMENTUM)
            ahead = weights.grad.lerp_(momentum, MOMENTUM).permute(0, 2, 3, 1)
            way = _orthogonal(ahead.flatten(1)).view(ahead.shape).permute(0, 3, 1, 2)
            weights.sub_(way, alpha=float(angle * norm / way.norm().clamp(min=1e-12)))
            weights.mul_(norm / weights.norm())
            weights.grad = None
