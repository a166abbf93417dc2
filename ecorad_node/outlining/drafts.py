"""Makes a draft for each of a case's measurements that lacks one."""

from collections.abc import Collection, Sequence

import ecorad
from dicom_io.attributes import text
from dicom_io.errors import DicomError, IncompleteError
from dicom_io.instances import Instance, Role
from dicom_io.stubs import is_stub
from ecorad_node.case import Case
from ecorad_node.outlining import drawing
from ecorad_node.remarks import Remarks
from ecorad_node.result import Draft
from ecorad_node.rules import protocol
from ecorad_node.rules.diameter import is_rectal, tumour_line
from ecorad_node.settings.routing import Rule


def new_drafts(
    case: Case, outlined: Collection[str], rules: Sequence[Rule], remarks: Remarks
) -> tuple[Draft, ...]:
    """The series that a person has `outlined` get none. Why a line gives none is in `remarks`."""
    found: dict[str, Draft] = {}
    known = {each.uid for each in (*case.having(Role.OUTLINE), *case.aside)} | case.own.keys()
    for measurement in (each for each in case.instances if each.role is Role.MEASUREMENT):
        try:
            if draft := _draft(measurement, case, outlined, known | found.keys(), rules, remarks):
                found[draft.uid] = draft
        except ecorad.FeatureError as error:
            remarks.undrafted.append(f"{measurement.name}: {error}")
        except DicomError as error:
            remarks.undrafted.append(str(error))
    return tuple(found.values())


def _draft(
    measurement: Instance,
    case: Case,
    outlined: Collection[str],
    known: set[str],
    rules: Sequence[Rule],
    remarks: Remarks,
) -> Draft | None:
    line = tumour_line(measurement)
    try:
        volume, ends_mm = line.on(case.having(Role.CT))
        stack = drawing.stack_for(volume, ends_mm)
        images = [each.instance for each in stack.slices if each.instance]
        if images[0].series_uid in outlined:
            return None
        if protocol.is_of_another_part(images[0].header):
            raise DicomError(f"{measurement.name}: its CT is of another part of the body.")
        if (uid := drawing.draft_uid(stack, ends_mm)) in known:
            return None
        if any(map(is_stub, images)):
            raise IncompleteError(f"{measurement.name}: its CT's pixels are gone. Send it again.")
        tumour = drawing.draw(stack, ends_mm)
    except IncompleteError:
        remarks.wanted |= line.series or {text(measurement.top, "StudyInstanceUID")}
        raise
    rule = case.rule(rules, [*tumour.instances, measurement])
    return Draft(
        uid, drawing.encoded(tumour, uid, rectal=is_rectal(line)), rule.name if rule else None
    )
