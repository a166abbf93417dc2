"""Outlines on their way to a person's screen and back.

A marked slice goes by its name, as its edges: the positions, counted row by row from 0, at which a
run of marked pixels begins or has just ended.
"""

from itertools import pairwise

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from dicom_io.ct import Volume
from dicom_io.geometry import SAME_PLANE_MM, Floats
from dicom_io.stacks import Stack
from dicom_io.tumour import Tumour, tumour_of
from ecorad_node.errors import NodeError
from ecorad_node.outlining import drawing
from ecorad_node.outlining.looking import hounsfield, name_of

Planes = dict[str, list[int]]

MOST_EDGES = 400_000
EMPTY = "The outline is empty. Draw the tumour's diameter, or add to it with the brush."
GAP = (
    "The CT has a gap through the outline: its slices there are missing or unevenly spaced. "
    "Send the whole series, or erase what lies beyond the gap."
)


class Edited(BaseModel):
    """`ct` is the fingerprint of the volume that was shown, and `size` its columns and rows."""

    model_config = ConfigDict(strict=True, extra="forbid")

    series: str
    ct: str
    size: tuple[int, int]
    planes: Planes


def read_edited(content: bytes) -> Edited:
    try:
        return Edited.model_validate_json(content)
    except ValidationError as error:
        raise NodeError(f"The outline is malformed: {error.errors()[0]['msg']}.") from None


def as_planes(tumour: Tumour) -> Planes:
    flips = (np.diff(each.ravel(), prepend=False, append=False) for each in tumour.mask)
    edges = {name_of(x): np.flatnonzero(y) for x, y in zip(tumour.slices, flips, strict=True)}
    _check_count(sum(map(len, edges.values())))
    return {name: each.tolist() for name, each in edges.items() if len(each)}


def as_tumour(volume: Volume, edited: Edited) -> Tumour:
    """Refuses whatever does not fit the volume exactly, or could not be measured on it."""
    grid, names = volume.grid, list(map(name_of, volume.slices))
    pixels = grid.size[0] * grid.size[1]
    if edited.size != grid.size:
        raise NodeError("The outline is not of the CT's size.")
    if edited.planes.keys() - set(names):
        raise NodeError("The outline lies on a slice that is not in this CT.")
    _check_count(sum(map(len, edited.planes.values())))
    for edges in edited.planes.values():
        if len(edges) % 2 or any(a >= b for a, b in pairwise([-1, *edges, pixels + 1])):
            raise NodeError("The outline is malformed: its runs overlap, or leave the slice.")
    if not (marked := [at for at, name in enumerate(names) if edited.planes.get(name)]):
        raise NodeError(EMPTY)

    slices = volume.slices[marked[0] : marked[-1] + 1]
    even = Stack.around(volume, np.array([slices[0].origin, slices[-1].origin]), SAME_PLANE_MM)
    if not set(slices) <= set(even.slices):
        raise NodeError(GAP)
    flips = np.zeros((len(slices), pixels + 1), bool)
    for row, plane in zip(flips, slices, strict=True):
        hounsfield(plane)  # nobody can have checked a slice that cannot be read
        row[edited.planes.get(name_of(plane), [])] = True
    mask = np.logical_xor.accumulate(flips[:, :-1], axis=1)
    return tumour_of(grid, slices, mask.reshape(-1, *grid.size[::-1]))


def _check_count(edges: int) -> None:
    if edges > MOST_EDGES:
        raise NodeError(
            f"The outline is too ragged: it has over {MOST_EDGES // 2:,} runs of pixels."
        )


def from_line(volume: Volume, index: int, ends: Floats) -> Tumour:
    """`ends` are in pixels from the corner of the slice, so a pixel's centre is at a half."""
    ends_mm = volume.grid.to_patient(volume.slices[index].origin, ends - 0.5)
    hounsfield(volume.slices[index])  # or deleted pixels would be called damaged
    return drawing.draw(drawing.stack_for(volume, ends_mm), ends_mm)
