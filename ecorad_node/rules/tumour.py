"""Finds a case's one tumour among all the outlines and CT series of its patient."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dicom_io.attributes import text
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError
from dicom_io.instances import Instance, Role
from dicom_io.outlines import Segment, read_segments
from dicom_io.pixels import is_lossy
from dicom_io.tumour import place_segment, series_of
from ecorad_node.case import Case
from ecorad_node.errors import HoldError
from ecorad_node.remarks import Need, Remarks
from ecorad_node.rules import protocol, review, segment
from ecorad_node.rules.protocol import Protocol
from ecorad_node.rules.review import ChosenTumour
from nomogram.anatomy import Site

NO_CT = "A CT with an outline of the tumour."
BEFORE_ALL = "0"  # sorts before every date


def choose_tumour(case: Case, remarks: Remarks) -> ChosenTumour | None:
    """Return the tumour, or None with the cause in `remarks`. Doubt holds the case."""
    outlines, ct = case.having(Role.OUTLINE), case.having(Role.CT)
    if not outlines:
        remarks.waiting.append("An outline of the tumour." if ct else NO_CT)
    found = laid_outlines(case, remarks)
    checked = review.reviewed(found, _machine_outlines_not_in_use(case))
    remarks.outlined = {each.series_uid for each in checked}
    own = [each for each in found if each.segment.outline.uid in case.own]
    unchecked = [x for x in own if x.series_uid not in remarks.outlined] if checked else found
    if unchecked:
        newest = max((x.segment.outline for x in unchecked), key=case.instances.index).name
        remarks.wait(Need.REVIEW, f"A person to edit or approve the machine's outline, {newest}.")
    chosen = _only_one(review.newest_versions(checked))
    if chosen and case.rulings.segment == (chosen.segment.outline.uid, chosen.segment.number):
        remarks.notes.append(f"A person has chosen {chosen.segment.label!r} as the tumour.")
    if chosen and any(each.rectal for each in own if each.series_uid == chosen.series_uid):
        return replace(chosen, rectal=True)  # a viewer may drop the site of the draft that it edits
    return chosen


def laid_outlines(case: Case, remarks: Remarks) -> list[ChosenTumour]:
    """Each outline's tumour on its CT, whoever drew it."""
    found: list[ChosenTumour] = []
    for each in _tumour_segments(case, remarks):
        if case.own.get(each.outline.uid):
            # It has replaced all that came before, so the rest are later, whatever the clocks say.
            each = replace(each, approval="APPROVED", written=BEFORE_ALL)
        try:
            found += filter(None, [_lay(each, case, remarks)])
        except AmbiguousError as error:
            raise HoldError(f"{error} Send an outline that names its images.") from error
        except IncompleteError as error:
            remarks.wanted |= _its_ct(each)
            remarks.refused.append(str(error))
        except DicomError as error:
            remarks.refused.append(str(error))
    return found


def _machine_outlines_not_in_use(case: Case) -> list[ChosenTumour]:
    passed_over, found = case.passed_over, list[ChosenTumour]()
    replaced = (each for each in case.instances if each.uid in passed_over)
    for outline in (*case.aside, *case.drafts, *replaced):
        with suppress(DicomError, HoldError):
            automatic = [each for each in read_segments(outline) if each.by_machine]
            if tumour := segment.pick_tumour(automatic):
                found += filter(None, [_lay(tumour, case, Remarks())])
    return found


def _its_ct(drawn: Segment) -> set[str]:
    """An outline that names no series is most likely in the study of its CT."""
    return set(drawn.series) or {text(drawn.outline.header, "StudyInstanceUID")}


def _tumour_segments(case: Case, remarks: Remarks) -> list[Segment]:
    passed_over, rulings = case.passed_over, case.rulings
    picked, by_people, others = [], [], []
    doubts: list[tuple[Segment, HoldError]] = []
    for outline in (each for each in case.having(Role.OUTLINE) if each.uid not in passed_over):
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
                by_people += [] if tumour.by_machine else [tumour]
                picked.append(tumour)
        except DicomError as error:
            remarks.refused.append(str(error))
        except HoldError as hold:
            doubts.append((segments[0], hold))
    # A newer, clear outline of the same series is the answer that the hold asked for. A machine's
    # is none while a person's is there, since that older one would then be scored.
    answers = by_people or picked
    for doubted, why in doubts:
        if not any(x.written > doubted.written and x.series == doubted.series for x in answers):
            raise why
    if others and not picked:
        raise HoldError(
            f"{others[0].outline.name}: none of {segment.labels(others)} is a colorectal tumour. "
            "Send an outline with a segment named Tumour.",
            Need.SEGMENT,
        )
    return picked


def _outside(tumour: Segment) -> HoldError:
    return HoldError(
        f"{tumour.outline.name}: {tumour.label!r} lies outside the colon and rectum. "
        "Correct the outline, or set it aside."
    )


def _lay(chosen: Segment, case: Case, remarks: Remarks) -> ChosenTumour | None:
    series = series_of(chosen, case.having(Role.CT))
    own_sites, header = segment.sites(chosen), series[0].header
    if not own_sites and protocol.is_of_another_part(header):
        raise _outside(chosen)
    rectal = Site.RECTUM in own_sites | protocol.body_sites(header)

    def unmeasurable(images: Sequence[Instance], reason: str) -> ChosenTumour:
        verdict = Protocol(protocol.scan_date(images[0].header), (reason,))
        return ChosenTumour(chosen, images, None, verdict, rectal)

    try:
        tumour = place_segment(chosen, series)
    except IncompleteError as error:
        remarks.waiting.append(f"The rest of the CT. {error}")
        remarks.slices_may_follow = not case.final
        remarks.wanted.add(series[0].series_uid)
        gap = "The CT has a gap through the tumour: slices under the outline are missing."
        return unmeasurable(series[:1], gap) if case.final else None
    if any(is_lossy(each.header) for each in tumour.instances):
        lossy = "The CT has been through lossy compression, which changes its texture."
        return unmeasurable(tumour.instances, lossy)
    verdict = protocol.judge(tumour, case.record.surgery_date if case.record else None)
    return ChosenTumour(chosen, tumour.instances, tumour, verdict, rectal)


def _only_one(found: list[ChosenTumour]) -> ChosenTumour | None:
    """An outline on a CT that the model can use goes before one on a follow-up scan."""
    candidates = [each for each in found if not each.protocol.left_out] or found
    if len(candidates) > 1:
        names = " and ".join(each.segment.outline.name for each in candidates[:2])
        raise HoldError(
            f"{names} both outline a tumour, and neither is a later version of the other. "
            "Set the wrong one aside, or choose the tumour.",
            Need.SEGMENT,
        )
    return candidates[0] if candidates else None
