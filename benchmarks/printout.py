"""Times a printout, all of a report's documents, and a board pack's page."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.timing import seconds
from dicom_io.instances import find_instances
from ecorad_node.case import Case
from ecorad_node.clinical import read_clinical
from ecorad_node.models import Scoring
from ecorad_node.pipeline import assess
from ecorad_node.printout import page, typeset
from ecorad_node.printout.documents import make_documents
from ecorad_node.report.chain import next_report
from ecorad_node.settings import load_settings

PACK = 30


def measure(data: Path, cache: Path) -> Iterator[Figure]:
    settings = load_settings()
    files = list(find_instances([data / "ct/colon", data / "slides/colon-cd3"]))
    (record,) = read_clinical(data / "ct/clinical.csv")
    outcome = assess(Case(files, record, final=True), Scoring(settings), cache)
    result, report = outcome.result, next_report(outcome, files, None, settings)
    assert result and report

    def sheet(number: int = 0) -> page.Page:
        return page.result_page(result, outcome.model, cache, page.Issue(str(number), "today"))

    def pack() -> bytes:
        return typeset.pdf("board", {"made": "", "sheets": [*map(sheet, range(PACK))]}, "A4")

    # Typst remembers what it has laid out, and a job's process starts with no such memory.
    first = seconds(lambda: typeset.pdf("printout", {"sheet": sheet()}, "A4"), 1)
    yield Figure("A process's first printout", first, "s", most=1)
    made = partial(make_documents, report, outcome, cache, "Letter", subregions=True)
    yield Figure("All documents of a report", seconds(made, 1), "s")
    yield Figure(f"A board pack of {PACK} pages", seconds(pack, 1), "s")
