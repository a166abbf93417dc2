"""The DICOM objects that go with a Structured Report, for viewers that show none."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

from pydicom import dcmread

from dicom_io.displays import Companion, encapsulated_pdf, secondary_capture
from dicom_io.reports.content import derived_uid
from ecorad_node.printout import page, panels, pictures, typeset
from ecorad_node.printout.page import Issue, Page
from ecorad_node.report import sentences
from ecorad_node.report.chain import NewReport
from ecorad_node.result import Outcome, Result
from ecorad_node.settings import Paper
from ecorad_node.settings.peers import Output

log = logging.getLogger(__name__)

SERIES = {
    Output.PDF: (9101, "printout"),
    Output.SUMMARY: (9102, "summary"),
    Output.SUBREGIONS: (9103, "sub-regions"),
}


@dataclass(frozen=True)
class Document:
    """A DICOM file. `number` counts those of one output, from 1."""

    output: Output
    number: int
    uid: str
    content: bytes


@dataclass
class Documents:
    """`problems` says, for the operator, what could not be made."""

    files: list[Document] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def make_documents(
    report: NewReport,
    outcome: Outcome,
    cache: Path | None,
    paper: Paper,
    *,
    subregions: bool,
) -> Documents:
    """Their UIDs follow from the report's. `cache` holds the case's measurements."""
    dataset, replaced = dcmread(BytesIO(report.content)), report.replaces
    result, made = outcome.result, Documents()
    issue = Issue.of(dataset, replaced.header if replaced else None)

    def attempt(what: str, step: Callable[[], None]) -> bool:
        try:
            step()
        except Exception as error:  # noqa: BLE001 (no fault in a picture may hold the numbers back)
            log.warning("The %s could not be made (%s).", what, type(error).__name__)
            made.problems.append(f"The {what} could not be made. The Structured Report is whole.")
            return False
        return True

    def series(output: Output) -> Companion:
        number, name = SERIES[output]
        status = "" if output is Output.SUBREGIONS or not replaced else ", replaces earlier"
        status = f"{status} (research use)" if result else ": RESULT WITHDRAWN"
        uid = derived_uid("series", output, issue.uid)
        return Companion(dataset, uid, number, f"EcoRad {name}{status}")

    def add(sheet: Page) -> None:
        made.files += list(_of_page(sheet, series, paper))

    if not result:
        assert replaced
        attempt("printout", lambda: add(page.withdrawal(replaced.patient, outcome.detail, issue)))
        return made
    if not attempt("printout", lambda: add(page.result_page(result, outcome.model, cache, issue))):
        # Or a viewer would go on showing the page that this one replaces.
        attempt("plain page", lambda: add(page.plain_page(result, issue)))
    if subregions:
        files = _subregions(result, cache, series(Output.SUBREGIONS))
        attempt("sub-region series", lambda: made.files.extend(list(files)))
    return made


def _of_page(
    sheet: Page, series: Callable[[Output], Companion], paper: Paper
) -> Iterator[Document]:
    words = " ".join([f"{sheet['headline']}.", *sheet["banners"]])
    printout, summary = series(Output.PDF), series(Output.SUMMARY)
    uid = derived_uid(printout.series_uid, "1")
    pdf = typeset.pdf("printout", {"sheet": sheet}, paper)
    yield Document(Output.PDF, 1, uid, encapsulated_pdf(printout, uid, f"EcoRad: {words}", pdf))
    uid = derived_uid(summary.series_uid, "1")
    rgb = typeset.raster("summary", {"sheet": sheet})
    yield Document(Output.SUMMARY, 1, uid, secondary_capture(summary, uid, 1, rgb, words))


def _subregions(result: Result, cache: Path | None, series: Companion) -> Iterator[Document]:
    if not (result.ct and (view := panels.ct_view(result, cache))):
        return
    origin = f"CT of {result.ct.scan_date or 'unknown date'}."
    for number, plane in enumerate(view.planes, 1):
        place, *rest = panels.ct_caption(view, plane.number)
        lines = [
            f"{origin} {place} At z = {plane.position_mm:z.1f} mm.",
            *rest,
            sentences.RESEARCH_USE,
        ]
        rgb = pictures.captioned(pictures.ct_picture(view, plane, text_px=18), lines)
        uid = derived_uid(series.series_uid, str(number))
        content = secondary_capture(series, uid, number, rgb, " ".join(lines))
        yield Document(Output.SUBREGIONS, number, uid, content)
