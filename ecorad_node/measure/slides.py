"""Runs the slide feature code on the chosen slides."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from pathlib import Path

import pathology
from dicom_io.errors import DicomError
from dicom_io.slides import open_level
from dicom_io.stubs import is_stub
from ecorad_node.measure import views
from ecorad_node.measure.cache import Memo
from ecorad_node.remarks import Need, Remarks
from ecorad_node.result import Section, Source, StainFinding
from ecorad_node.rules.slides import ChosenSlide
from pathology import Reference, Summary
from pathology.reference import Method

UNLIKE = (
    "The other slides were measured by an earlier method, whose values cannot be pooled with "
    "today's. Their pixels are deleted: send them again to have all measured alike."
)


class NewSlides(Enum):
    """What to do about a slide that has not been measured yet, which takes minutes."""

    MEASURE = auto()
    LEAVE_FOR_LATER = auto()
    GIVE_UP = auto()
    LEAVE_OUT = auto()  # the case's others were measured by an earlier method


def choose_method(
    chosen: Sequence[ChosenSlide],
    cache: Path | None,
    methods: Sequence[Method],
    reported_as: Mapping[str, str],
    suits: Callable[[Method], bool],
    new: NewSlides,
) -> Method:
    """Pick one for all of a case's slides, since the values of two cannot be pooled.

    The first of `methods` is today's. A case that has lost pixels stays with the one that it was
    `reported_as`, unless another gives more slides, or as many and `suits` the model.
    """

    def gives(method: Method, slide: ChosenSlide) -> bool:
        if found := _memo(cache, slide, method).recall():
            return isinstance(found, Summary)
        return method == methods[0] and new is not NewSlides.GIVE_UP and _has_pixels(slide)

    given = [{i for i, slide in enumerate(chosen) if gives(each, slide)} for each in methods]
    possible, can_redo = set().union(*given), all(map(_has_pixels, chosen))

    def rank(number: int) -> tuple[int, ...]:
        method, slides = methods[number], given[number]
        was_reported = method.definitions == reported_as
        if slides != possible:  # a slide that comes late takes no value out of the report
            return False, was_reported and bool(slides), len(slides)
        return True, bool(slides) and suits(method), can_redo and number == 0, was_reported

    return methods[max(range(len(methods)), key=rank)]


def measure_slides(
    chosen: Sequence[ChosenSlide],
    cache: Path | None,
    remarks: Remarks,
    method: Method,
    new: NewSlides = NewSlides.MEASURE,
) -> tuple[StainFinding, ...]:
    """Pool the slides of each stain."""
    measured = summarise_slides(chosen, cache, remarks, method, new)
    findings = []
    for stain, pooled in pathology.pool([each for _, each in measured], method.reference).items():
        slides = [slide for slide, _ in measured if slide.stain is stain]
        findings.append(
            StainFinding(
                stain=stain,
                slides=len(slides),
                images=tuple(Source.of(x) for slide in slides for x in slide.level.instances),
                sections=tuple(map(_section, slides)),
                definitions=method.definitions,
                tissue_network_sha256=method.tissue_network_sha256,
                **vars(pooled),
            )
        )
    return tuple(findings)


def summarise_slides(
    chosen: Sequence[ChosenSlide],
    cache: Path | None,
    remarks: Remarks,
    method: Method,
    new: NewSlides = NewSlides.MEASURE,
) -> list[tuple[ChosenSlide, Summary]]:
    """A slide that cannot be read is left out, with the cause in `remarks`.

    The cause may pass, so it is remembered only until slides are next measured.
    """
    measured: list[tuple[ChosenSlide, Summary]] = []
    for slide in chosen:
        memo = _memo(cache, slide, method)
        found, name, label = memo.recall(), slide.level.name, slide.stain.label
        if new is NewSlides.MEASURE and not isinstance(found, Summary) and _has_pixels(slide):
            view = views.slide_memo(cache, _section(slide), method.definitions.values())
            found = memo.put(_summary(slide, method.reference, view))
        if isinstance(found, Summary):
            measured.append((slide, found))
            continue
        note = f"One {label} slide could not be analysed."
        if found:
            remarks.needs.add(Need.SLIDE)
        elif new is NewSlides.LEAVE_OUT and not all(map(_has_pixels, chosen)):
            found = f"{name}: it is left out. {UNLIKE}"
            note = f"One {label} slide is left out. {UNLIKE}"
            want_again(chosen, remarks)
        elif not _has_pixels(slide):
            found = f"{name}: its pixels were deleted. Send it again."
            want_again([slide], remarks)
            remarks.needs_pixels = True
        elif new is NewSlides.LEAVE_FOR_LATER:
            remarks.slides_pending = True
            remarks.notes.append("Slides are being analysed. A report with them will follow.")
            return []  # an index over some of them would be a number that nobody asked for
        remarks.refused.append(found or f"{name}: it has not been analysed.")
        remarks.notes.append(note)
    return measured


def want_again(chosen: Sequence[ChosenSlide], remarks: Remarks) -> None:
    """Have the archives asked for those that have lost their pixels."""
    remarks.wanted |= {x.level.instances[0].series_uid for x in chosen if not _has_pixels(x)}


def _has_pixels(slide: ChosenSlide) -> bool:
    return not any(map(is_stub, slide.level.instances))


def _memo(cache: Path | None, slide: ChosenSlide, method: Method) -> Memo[Summary | str]:
    """Its counts, or why it could not be read."""
    key = [*method.definitions.values(), slide.stain, *(x.digest for x in slide.level.instances)]
    return Memo(cache, key, Summary | str)


def _section(slide: ChosenSlide) -> Section:
    digests = "".join(each.digest for each in slide.level.instances)
    specimen = slide.specimen
    return Section(
        specimen.container, specimen.collected, hashlib.sha256(digests.encode()).hexdigest()
    )


def _summary(
    slide: ChosenSlide, reference: Reference, view: Memo[views.SlideView]
) -> Summary | str:
    try:
        with open_level(slide.level) as level:
            found = pathology.analyse(level, slide.stain)
    except (DicomError, pathology.SlideError) as error:
        return str(error)
    summary = pathology.summarise(found, reference.intensity_ranges)
    views.keep(view, partial(views.slide_view, found, summary.squares))
    return summary
