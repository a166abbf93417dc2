"""Chooses the slides of the resection: never a biopsy, and never another organ."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dicom_io.errors import DicomError, IncompleteError
from dicom_io.instances import Instance
from dicom_io.slides import Level, Scan, find_scans
from dicom_io.specimens import Specimen
from ecorad_node.remarks import Need, Remarks
from nomogram import Record
from nomogram.anatomy import Site, sites_named, words
from pathology import COARSEST_UM, Stain, stain_named

MOST_DAYS_AFTER_SURGERY = 60

_BIOPSY = re.compile(r"\b(\w*biops\w+|bx|polypectomy|aspirat\w+|cytolog\w+|needle|fna)\b")
_NODE = re.compile(r"\b(lymph ?nodes?|metasta\w+)\b")


@dataclass(frozen=True)
class ChosenSlide:
    level: Level
    stain: Stain
    rectal: bool
    specimen: Specimen


def choose_slides(
    instances: Sequence[Instance], record: Record | None, remarks: Remarks, *, presume: bool = False
) -> list[ChosenSlide]:
    """Return the whole slides of the resection. Of two scans of one glass, the later counts.

    With `presume`, those are included that a later record may show to be the resection's.
    """
    chosen: dict[tuple[str, str, Stain], ChosenSlide] = {}
    for scan in sorted(find_scans(instances), key=lambda each: each.scanned):
        try:
            if slide := _examine(scan, record, remarks, presume):
                specimen = scan.specimen
                glass = specimen.container or scan.instances[0].series_uid
                if (specimen.accession, glass, slide.stain) in chosen:
                    remarks.notes.append(f"Slide {glass} was scanned again; one scan is used.")
                chosen[specimen.accession, glass, slide.stain] = slide
        except IncompleteError as error:
            remarks.wanted.add(scan.instances[0].series_uid)
            remarks.refused.append(f"{error} It is used once they have all arrived.")
        except DicomError as error:
            remarks.refused.append(str(error))
    return list(chosen.values())


def _examine(
    scan: Scan, record: Record | None, remarks: Remarks, presume: bool
) -> ChosenSlide | None:
    specimen = scan.specimen
    stain = stain_named(*specimen.stains)
    reason = _wrong_tissue(specimen) or (record and _wrong_occasion(specimen, record))
    if reason or stain is None:
        reason = reason or "its header names none of H&E, CD3 and CD8 as its stain"
        remarks.notes.append(
            f"Slide {specimen.container or 'without a name'} is not used: {reason}."
        )
        return None
    level = scan.level(COARSEST_UM)
    tied = record and (record.surgery_date or (record.accession and specimen.accession))
    if not (tied or presume):
        wanted = "surgery_date or accession in the clinical record, to know the resection's slides."
        remarks.wait(Need.SURGERY, wanted)
        return None
    rectal = any(Site.RECTUM in sites_named(x) for x in (*specimen.anatomy, *specimen.descriptions))
    return ChosenSlide(level, stain, rectal, specimen)


def _wrong_tissue(specimen: Specimen) -> str | None:
    if any(_BIOPSY.search(words(each)) for each in specimen.descriptions):
        return "it is a biopsy"
    # A colectomy's description may well list the ileum or the nodes that came with it.
    for each in (*specimen.anatomy, *specimen.descriptions):
        named = sites_named(each) | ({Site.ELSEWHERE} if _NODE.search(words(each)) else set())
        if named == {Site.ELSEWHERE}:
            return "it is from another organ"
    return None


def _wrong_occasion(specimen: Specimen, record: Record) -> str | None:
    if record.accession and specimen.accession:
        same = record.accession.casefold() == specimen.accession.casefold()
        return None if same else "its accession number is not the resection's"
    if record.surgery_date is None:
        return None
    if specimen.collected is None:
        return "it has no date to tie it to the surgery"
    days = (specimen.collected - record.surgery_date).days
    if days < 0:
        return "it was collected before the surgery"
    return f"it was collected {days} days after surgery" if days > MOST_DAYS_AFTER_SURGERY else None
