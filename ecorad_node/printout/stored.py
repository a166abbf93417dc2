"""Printouts and board packs from a node's data folder. The caller notes who looked."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError
from pydicom import Dataset, dcmread
from sqlalchemy import Row

from dicom_io.attributes import items, meanings
from dicom_io.displays import pdf_of
from dicom_io.instances import Patient, read_instance
from ecorad_node.errors import NodeError
from ecorad_node.measure.views import slide_views
from ecorad_node.printout import page, panels, pictures, typeset
from ecorad_node.printout.page import Issue, Page
from ecorad_node.remarks import State
from ecorad_node.report import sentences
from ecorad_node.result import Result
from ecorad_node.settings import Paper
from ecorad_node.settings.peers import Output
from ecorad_node.store import cases, documents, outbox, overview, site, spool
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing
from nomogram import Model, ModelError, load_model

MOST_CASES = 200
HEADLINES = {
    State.WAITING: "No result yet",
    State.HELD: "Held for a person to check",
    State.WITHDRAWN: "Result withdrawn",
}
UNSETTLED = "New input is not in this result yet."


@dataclass(frozen=True)
class Picture:
    """`name` is fit for a URL, and unique within a report: `ct`, `cd3-1`, `he-2`."""

    name: str
    caption: str
    png: bytes


def report_pdf(folder: Folder, report_uid: str) -> bytes:
    """The PDF as it was sent. One is typeset now for a report that was made without."""
    with folder.reading() as db:
        report = outbox.by_uid(db, report_uid)
        kept = documents.of(db, report_uid, Output.PDF)
    if kept:
        return pdf_of(folder.file(kept[0].file).read_bytes())
    return typeset.pdf("printout", {"sheet": _report_page(folder, report, {})}, _paper(folder))


def report_pictures(folder: Folder, report_uid: str) -> list[Picture]:
    """The CT's largest slice, and then each slide, as far as the report has them."""
    with folder.reading() as db:
        report = outbox.by_uid(db, report_uid)
    result = _result(report)
    return list(_pictures(folder, report.case_id, result)) if result else []


def board_pack(folder: Folder, case_ids: Sequence[int], paper: Paper | None = None) -> bytes:
    """One PDF: a summary sheet, and then a page for each case as it stands now, in this order."""
    if not 0 < len(case_ids := list(dict.fromkeys(case_ids))) <= MOST_CASES:
        raise NodeError(f"A board pack takes from 1 to {MOST_CASES} cases.")
    models: dict[str, Model | None] = {}
    content = {
        "made": f"{datetime.now():%Y-%m-%d %H:%M}",
        "sheets": [_case_page(folder, each, models) for each in case_ids],
    }
    return typeset.pdf("board", content, paper or _paper(folder))


def _paper(folder: Folder) -> Paper:
    with suppress(NodeError):  # no node of this version has started on the folder
        return site.published(folder).paper
    return "A4"


def _result(report: Row[Any]) -> Result | None:
    with suppress(ValidationError):  # a withdrawal, or the result of a much older version
        return Result.from_stored(report.result)
    return None


def _pictures(folder: Folder, case_id: int, result: Result) -> Iterator[Picture]:
    cache = folder.features(case_id)
    if ct := panels.ct_view(result, cache):
        caption = " ".join(panels.ct_caption(ct, ct.largest))
        yield Picture("ct", caption, pictures.png(pictures.ct_picture(ct, text_px=18)))
    for finding in panels.by_bearing(result):
        for number, (section, view) in enumerate(slide_views(cache, finding), 1):
            png = pictures.png(pictures.slide_picture(view))
            caption = panels.slide_caption(finding, section, view)
            yield Picture(f"{finding.stain}-{number}", caption, png)


def _case_page(folder: Folder, case_id: int, models: dict[str, Model | None]) -> Page:
    """A case that is waiting or held shows no figure, even if its withdrawal is yet to be made."""
    summary = overview.one(folder, case_id)
    with folder.reading() as db:
        row, report = cases.get(db, case_id), outbox.newest(db, case_id)
        files = [x for x in spool.all_rows(db, case_id) if x.standing == Standing.CURRENT]
    why = [f"Reason: {row.withdrawn_because}"] if row.withdrawn_because else row.detail
    state = State.WITHDRAWN if row.withdrawn_because else row.state
    if state == State.REPORTED and report and report.result:
        sheet = _report_page(folder, report, models)
        if summary.state != State.REPORTED or row.recheck_at:
            sheet |= {"banners": [*sheet["banners"], UNSETTLED], "caution": UNSETTLED}
        return sheet
    if summary.state in overview.BUSY and not row.withdrawn_because:
        why = ["The node is working on this case."]
    elif summary.state == "failed":
        why = summary.detail
    # Where the files disagree on who this is, none of them is believed.
    people = {spool.as_instance(folder, each).patient for each in files}
    patient = people.pop() if len(people) == 1 else Patient(row.patient_id, row.issuer, "", "", "")
    headline = HEADLINES.get(state, HEADLINES[State.WAITING])
    return page.notice(patient, headline, [sentences.WITHDRAWN, *why] if report else why)


def _report_page(folder: Folder, report: Row[Any], models: dict[str, Model | None]) -> Page:
    with folder.reading() as db:
        earlier = [each for each in outbox.history(db, report.case_id) if each.id < report.id]
    file = read_instance(folder.file(report.sha256))
    issue = Issue.of(file.header, dcmread(folder.file(earlier[-1].sha256)) if earlier else None)
    if not (result := _result(report)):
        headline = "Result of an earlier version" if report.result else HEADLINES[State.WITHDRAWN]
        return page.notice(file.patient, headline, [_conclusion(file.header)], issue)
    checksum = result.provenance.model_sha256
    if checksum not in models:
        models[checksum] = None
        with suppress(ModelError):
            models[checksum] = load_model(folder.models / f"{checksum}.json")
    try:
        return page.result_page(result, models[checksum], folder.features(report.case_id), issue)
    except (ValueError, LookupError):  # an older version's result must not cost a whole pack
        return page.plain_page(result, issue)


def _conclusion(report: Dataset) -> str:
    top = items(report, "ContentSequence")
    return " ".join(
        x.TextValue for x in top if "Conclusion" in meanings(x, "ConceptNameCodeSequence")
    )
