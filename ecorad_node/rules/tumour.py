"""Finds a case's one tumour among all the outlines and CT series of its patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from dicom_io.attributes import text
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError
from dicom_io.instances import Instance
from dicom_io.outlines import Segment, read_segments
from dicom_io.pixels import is_lossy
from dicom_io.tumour import Tumour, place_segment, series_of
from ecorad_node.errors import HoldError
from ecorad_node.result import Remarks
from ecorad_node.rules import protocol, segment
from ecorad_node.rules.protocol import Protocol
from ecorad_node.rules.rulings import Rulings
from nomogram import Record
from nomogram.anatomy import Site

NO_CT = "A CT with an outline of the tumour."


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
    def by_machine(self) -> bool:
        return self.segment.automatic and self.segment.approval != "APPROVED"


def choose_tumour(
    outlines: Sequence[Instance],
    ct: Sequence[Instance],
    record: Record | None,
    final: bool,
    rulings: Rulings,
    remarks: Remarks,
) -> ChosenTumour | None:
    """Return the tumour, or None with the cause in `remarks`. Doubt holds the case."""
    if not outlines:
        remarks.waiting.append("An outline of the tumour." if ct else NO_CT)
    found: list[ChosenTumour] = []
    for each in _tumour_segments(outlines, rulings, remarks):
        try:
            found += filter(None, [_lay(each, ct, record, final, remarks)])
        except AmbiguousError as error:
            raise HoldError(f"{error} Send an outline that names its images.") from error
        except IncompleteError as error:
            remarks.wanted |= _its_ct(each)
            remarks.refused.append(str(error))
        except DicomError as error:
            remarks.refused.append(str(error))
    drafts = [each for each in found if each.by_machine]
    checked = [each for each in found if not any(_unedited(each, draft) for draft in drafts)]
    if drafts and not checked:
        remarks.waiting.append(
            f"A person to edit or approve the machine's outline, {drafts[0].segment.outline.name}."
        )
    chosen = _only_one(_newest_versions(checked))
    if chosen and rulings.segment == (chosen.segment.outline.uid, chosen.segment.number):
        remarks.notes.append(f"A person has chosen {chosen.segment.label!r} as the tumour.")
    return chosen


def _its_ct(drawn: Segment) -> set[str]:
    """An outline that names no series is most likely in the study of its CT."""
    return set(drawn.series) or {text(drawn.outline.header, "StudyInstanceUID")}


def _tumour_segments(
    outlines: Sequence[Instance], rulings: Rulings, remarks: Remarks
) -> list[Segment]:
    picked, others = [], []
    doubts: list[tuple[Segment, HoldError]] = []
    for outline in (each for each in outlines if each.uid not in rulings.passed_over):
        try:
            segments = read_segments(outline)
        except DicomError as error:
            remarks.refused.append(str(error))
            continue
        if not segments or segments[0].approval == "REJECTED":
            remarks.refused.append(f"{outline.name}: it is {'rejected' if segments else 'empty'}.")
            continue
        try:
            ruled = [each for each in segments if rulings.segment == (outline.uid, each.number)]
            tumour = ruled[0] if ruled else segment.pick_tumour(segments)
            if tumour is None:
                others += segments
            elif Site.ELSEWHERE in segment.sites(tumour):
                raise _outside(tumour)
            else:
                picked.append(tumour)
        except HoldError as hold:
            doubts.append((segments[0], hold))
    for doubted, why in doubts:
        # A newer, clear outline of the same series is the answer that the hold asked for.
        if not any(x.written > doubted.written and x.series == doubted.series for x in picked):
            raise why
    if others and not picked:
        raise HoldError(
            f"{others[0].outline.name}: none of {segment.labels(others)} is a colorectal tumour. "
            "Send an outline with a segment named Tumour."
        )
    return picked


def _outside(tumour: Segment) -> HoldError:
    return HoldError(
        f"{tumour.outline.name}: {tumour.label!r} lies outside the colon and rectum. "
        "Correct the outline, or set it aside."
    )


def _lay(
    chosen: Segment, ct: Sequence[Instance], record: Record | None, final: bool, remarks: Remarks
) -> ChosenTumour | None:
    series = series_of(chosen, ct)
    own_sites, body_sites = segment.sites(chosen), protocol.body_sites(series[0].header)
    if not own_sites and body_sites == {Site.ELSEWHERE}:
        raise _outside(chosen)
    rectal = Site.RECTUM in own_sites | body_sites

    def unmeasurable(images: Sequence[Instance], reason: str) -> ChosenTumour:
        verdict = Protocol(protocol.scan_date(images[0].header), (reason,))
        return ChosenTumour(chosen, images, None, verdict, rectal)

    try:
        tumour = place_segment(chosen, series)
    except IncompleteError as error:
        remarks.waiting.append(f"The rest of the CT. {error}")
        remarks.slices_may_follow = not final
        remarks.wanted.add(series[0].series_uid)
        gap = "The CT has a gap through the tumour: slices under the outline are missing."
        return unmeasurable(series[:1], gap) if final else None
    if any(is_lossy(each.header) for each in tumour.instances):
        lossy = "The CT has been through lossy compression, which changes its texture."
        return unmeasurable(tumour.instances, lossy)
    verdict = protocol.judge(tumour, record.surgery_date if record else None)
    return ChosenTumour(chosen, tumour.instances, tumour, verdict, rectal)


def _shared_voxels(a: ChosenTumour, b: ChosenTumour) -> int:
    if not (a.tumour and b.tumour):
        return 0
    planes = {(s.instance, s.frame): m for s, m in zip(a.tumour.slices, a.tumour.mask, strict=True)}
    return sum(
        int((planes[s.instance, s.frame] & mask).sum())
        for s, mask in zip(b.tumour.slices, b.tumour.mask, strict=True)
        if (s.instance, s.frame) in planes
    )


def _same_voxels(a: ChosenTumour, b: ChosenTumour) -> bool:
    if not (a.tumour and b.tumour):
        return False
    return bool(_shared_voxels(a, b) == a.tumour.mask.sum() == b.tumour.mask.sum())


def _unedited(outline: ChosenTumour, draft: ChosenTumour) -> bool:
    """A viewer marks whatever it saves as manual, whether or not anyone touched it."""
    approved = outline.segment.approval == "APPROVED"
    return outline is draft or (not approved and _same_voxels(outline, draft))


def _newest_versions(found: list[ChosenTumour]) -> list[ChosenTumour]:
    """Drop each outline that a later one redraws, and then all but the first of equal ones."""

    def redraws(new: ChosenTumour, old: ChosenTumour) -> bool:
        if not "" < old.segment.written < new.segment.written or _same_voxels(new, old):
            return False
        if new.tumour and old.tumour:
            return _shared_voxels(new, old) > 0
        return new.images[0].series_uid == old.images[0].series_uid

    kept = [old for old in found if not any(redraws(new, old) for new in found)]
    kept.sort(key=lambda each: each.segment.written)
    copies = [later for first, later in combinations(kept, 2) if _same_voxels(first, later)]
    return [each for each in kept if each not in copies]


def _only_one(found: list[ChosenTumour]) -> ChosenTumour | None:
    """An outline on a CT that the model can use goes before one on a follow-up scan."""
    candidates = [each for each in found if not each.protocol.left_out] or found
    if len(candidates) > 1:
        names = " and ".join(each.segment.outline.name for each in candidates[:2])
        raise HoldError(
            f"{names} both outline a tumour, and neither is a later version of the other. "
            "Set the wrong one aside, or choose the tumour."
        )
    return candidates[0] if candidates else None
