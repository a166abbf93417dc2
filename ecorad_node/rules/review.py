"""Which of a case's outlines count: those that a person stands behind, in their newest version."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dicom_io.instances import Instance
from dicom_io.outlines import Segment
from dicom_io.tumour import Tumour
from ecorad_node.rules.protocol import Protocol


@dataclass(frozen=True, eq=False)
class ChosenTumour:
    """A segment on its CT. Without a `tumour`, the `protocol` says why it cannot be measured."""

    segment: Segment
    images: Sequence[Instance]
    tumour: Tumour | None
    protocol: Protocol
    rectal: bool

    @property
    def inputs(self) -> list[Instance]:
        return [*self.images, self.segment.outline]

    @property
    def series_uid(self) -> str:
        return self.images[0].series_uid


def reviewed(found: Sequence[ChosenTumour], others: Sequence[ChosenTumour]) -> list[ChosenTumour]:
    """Leave out each machine's outline, and its copies. `others` are no longer in use.

    A viewer marks whatever it saves as manual, whether or not anyone touched it.
    """
    drafts = [each for each in (*found, *others) if each.segment.by_machine]
    return [
        each
        for each in found
        if each.segment.approval == "APPROVED"
        or not any(each is draft or _same_voxels(each, draft) for draft in drafts)
    ]


def newest_versions(found: Sequence[ChosenTumour]) -> list[ChosenTumour]:
    """Drop each outline that a later one redraws, and then all but the first of equal ones."""

    def redraws(new: ChosenTumour, old: ChosenTumour) -> bool:
        if not "" < old.segment.written < new.segment.written or _same_voxels(new, old):
            return False
        if new.tumour and old.tumour:
            return _shared_voxels(new, old) > 0
        return new.series_uid == old.series_uid

    kept = [old for old in found if not any(redraws(new, old) for new in found)]
    kept.sort(key=lambda each: each.segment.written)
    copies = [later for first, later in combinations(kept, 2) if _same_voxels(first, later)]
    return [each for each in kept if each not in copies]


def _shared_voxels(a: ChosenTumour, b: ChosenTumour) -> int:
    if not (a.tumour and b.tumour):
        return 0
    planes = {(s.instance, s.frame): m for s, m in zip(a.tumour.slices, a.tumour.mask, strict=True)}
    return sum(
        int(np.count_nonzero(planes[s.instance, s.frame] & mask))
        for s, mask in zip(b.tumour.slices, b.tumour.mask, strict=True)
        if (s.instance, s.frame) in planes
    )


def _same_voxels(a: ChosenTumour, b: ChosenTumour) -> bool:
    if not (a.tumour and b.tumour):
        return False
    return sum(a.tumour.areas) == sum(b.tumour.areas) == _shared_voxels(a, b)
