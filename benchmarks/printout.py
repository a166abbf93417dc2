"""Times a printout, all of a report's documents, and a board pack's page."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, settings = parser.parse_args().data, load_settings()
    files = list(find_instances([data / "ct/colon", data / "slides/colon-cd3"]))
    (record,) = read_clinical(data / "ct/clinical.csv")
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch)
        outcome = assess(Case(files, record, final=True), Scoring(settings), cache)
        result, report = outcome.result, next_report(outcome, files, None, settings)
        assert result and report

        def sheet(number: int = 0) -> page.Page:
            return page.result_page(result, outcome.model, cache, page.Issue(str(number), "today"))

        # Typst remembers what it has laid out, and a job's process starts with no such memory.
        first = seconds(lambda: typeset.pdf("printout", {"sheet": sheet()}, "A4"), 1)
        made = partial(make_documents, report, outcome, cache, "Letter", subregions=True)
        everything = seconds(made, 1)
        pack = seconds(
            lambda: typeset.pdf("board", {"made": "", "sheets": [*map(sheet, range(PACK))]}, "A4"),
            1,
        )
        print(f"A process's first printout: {first:.2f} s.")
        print(f"All {len(made().files)} documents of a report: {everything:.2f} s.")
        print(f"A board pack of {PACK} such pages: {pack:.1f} s.")


if __name__ == "__main__":
    main()
