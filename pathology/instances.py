"""Shares the foreground out among the nuclei.

Every step looks a bounded distance and breaks ties by direction, so that a nucleus gets the
same pixels wherever a tile happens to start.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Plane = NDArray[np.float32]

VOTE_REACH_PX = 7


@cache
def _steps_inward(radius_px: int) -> NDArray[np.int64]:
    steps = np.indices((2 * radius_px + 1,) * 2).reshape(2, -1).T - radius_px
    squares = (steps**2).sum(axis=1)
    order = np.argsort(-squares, kind="stable")
    return steps[order[squares[order] <= radius_px**2]]


def nearest(
    shape: tuple[int, ...], y: NDArray[np.intp], x: NDArray[np.intp], radius_px: int
) -> Ids:
    """For each pixel, one more than the index of the nearest point; 0 if none is in reach."""
    height, width = (length + 2 * radius_px for length in shape)
    ids = np.zeros(height * width, np.int32)
    places = (y + radius_px) * width + x + radius_px
    numbers = np.arange(1, len(y) + 1, dtype=np.int32)
    for step in _steps_inward(radius_px) @ (width, 1):
        ids[places + step] = numbers
    return ids.reshape(height, width)[radius_px:-radius_px, radius_px:-radius_px]


@dataclass(frozen=True)
class Votes:
    """Where each pixel of the foreground says that its centre is. Places are flat indices."""

    shape: tuple[int, ...]
    voters: NDArray[np.intp]
    targets: NDArray[np.intp]
    weights: Plane

    @classmethod
    def cast(cls, foreground: Plane, offset_px: Plane, least_logit: float) -> "Votes":
        """A pixel's vote weighs as much as its chance of lying in a nucleus."""
        height, width = foreground.shape
        inside = foreground > least_logit
        voters = np.flatnonzero(inside)
        y, x = np.divmod(voters, width)
        across, down = (np.rint(each[inside]).astype(np.intp) for each in offset_px)
        targets = (y + down).clip(0, height - 1) * width + (x + across).clip(0, width - 1)
        return cls(foreground.shape, voters, targets, 1 / (1 + np.exp(-foreground[inside])))

    def tally(self) -> Plane:
        totals = np.zeros(self.shape, np.float32)
        np.add.at(totals.reshape(-1), self.targets, self.weights)
        return totals

    def owners(self, y: NDArray[np.intp], x: NDArray[np.intp]) -> Ids:
        """Give each voter to the point nearest to its vote, if one is in reach."""
        ids = np.zeros(self.shape, np.int32)
        ids.reshape(-1)[self.voters] = nearest(self.shape, y, x, VOTE_REACH_PX).ravel()[
            self.targets
        ]
        return ids


def in_one_piece(ids: Ids, y: NDArray[np.intp], x: NDArray[np.intp]) -> Ids:
    """Give each nucleus the pixels around its point, and drop those that are cut off from it."""
    core = nearest(ids.shape, y, x, 1)
    ids = ids.copy()
    np.copyto(ids, core, where=core > 0)
    # Parting the nuclei that touch lets one pass of labelling find all their pieces.
    inner = ids > 0
    inner[:-1] &= (ids[:-1] == ids[1:]) | (ids[1:] == 0)
    inner[:, :-1] &= (ids[:, :-1] == ids[:, 1:]) | (ids[:, 1:] == 0)
    count, pieces = cv2.connectedComponents(inner.view(np.uint8), connectivity=4)
    pieces = np.asarray(pieces, np.int32)
    rooted = np.zeros(count, bool)
    rooted[pieces[y, x]] = True
    rooted[0] = False
    kept = rooted.take(pieces)
    kept[y, x] = True
    kept[1:] |= kept[:-1] & (ids[1:] == ids[:-1])
    kept[:, 1:] |= kept[:, :-1] & (ids[:, 1:] == ids[:, :-1])
    return np.asarray(ids * kept, np.int32)
