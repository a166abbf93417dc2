"""Runs the slide feature code on the chosen slides."""

import hashlib
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from pathlib import Path

import pathology
from dicom_io.errors import DicomError
from dicom_io.slides import open_level
from dicom_io.stubs import is_stub
from ecorad_node.measure import views
from ecorad_node.measure.cache import Memo
from ecorad_node.remarks import Remarks
from ecorad_node.result import Section, Source, StainFinding
from ecorad_node.rules.slides import ChosenSlide
from pathology import Reference, Summary


class NewSlides(Enum):
    """What to do about a slide that has not been measured yet, which takes minutes."""

    MEASURE = auto()
    LEAVE_FOR_LATER = auto()
    GIVE_UP = auto()


def measure_slides(
    chosen: Sequence[ChosenSlide],
    cache: Path | None,
    remarks: Remarks,
    reference: Reference | None = None,
    new: NewSlides = NewSlides.MEASURE,
) -> tuple[StainFinding, ...]:
    """Pool the slides of each stain. `reference` is a site's own, in place of the bundled one."""
    reference = reference or pathology.bundled_reference()
    definitions = pathology.feature_definitions(reference)
    measured = summarise_slides(chosen, cache, remarks, reference, new)
    findings = []
    for stain, pooled in pathology.pool([each for _, each in measured], reference).items():
        slides = [slide for slide, _ in measured if slide.stain is stain]
        findings.append(
            StainFinding(
                stain=stain,
                slides=len(slides),
                images=tuple(Source.of(x) for slide in slides for x in slide.level.instances),
                sections=tuple(map(_section, slides)),
                definitions=definitions,
                tissue_network_sha256=pathology.tissue_checksum(),
                **vars(pooled),
            )
        )
    return tuple(findings)


def summarise_slides(
    chosen: Sequence[ChosenSlide],
    cache: Path | None,
    remarks: Remarks,
    reference: Reference,
    new: NewSlides = NewSlides.MEASURE,
) -> list[tuple[ChosenSlide, Summary]]:
    """A slide that cannot be read is left out, with the cause in `remarks`."""
    definitions = pathology.feature_definitions(reference)
    measured: list[tuple[ChosenSlide, Summary]] = []
    for slide in chosen:
        key = [*definitions.values(), slide.stain, *(x.digest for x in slide.level.instances)]
        memo: Memo[Summary | str] = Memo(cache, key, Summary | str)
        found: Summary | str
        if not memo.is_known and any(map(is_stub, slide.level.instances)):
            found = f"{slide.level.name}: its pixels were deleted. Send it again."
            remarks.wanted.add(slide.level.instances[0].series_uid)
            remarks.needs_pixels = True
        elif memo.is_known or new is NewSlides.MEASURE:
            view = views.slide_memo(cache, _section(slide), definitions.values())
            found = memo.get(partial(_summary, slide, reference, view))
        elif new is NewSlides.GIVE_UP:
            found = f"{slide.level.name}: it has not been analysed."
        else:
            remarks.slides_pending = True
            remarks.notes.append("Slides are being analysed. A report with them will follow.")
            return []  # an index over some of them would be a number that nobody asked for
        if isinstance(found, str):
            remarks.refused.append(found)
            remarks.notes.append(f"One {slide.stain.label} slide could not be analysed.")
        else:
            measured.append((slide, found))
    return measured


def _section(slide: ChosenSlide) -> Section:
    digests = "".join(each.digest for each in slide.level.instances)
    specimen = slide.specimen
    return Section(
        specimen.container, specimen.collected, hashlib.sha256(digests.encode()).hexdigest()
    )


def _summary(
    slide: ChosenSlide, reference: Reference, view: Memo[views.SlideView]
) -> Summary | str:
    """Why a slide cannot be read is worth remembering too."""
    try:
        with open_level(slide.level) as level:
            found = pathology.analyse(level, slide.stain)
    except (DicomError, pathology.SlideError) as error:
        return str(error)
    summary = pathology.summarise(found, reference.intensity_ranges)
    views.keep(view, partial(views.slide_view, found, summary.squares))
    return summary
