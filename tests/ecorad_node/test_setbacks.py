"""An archive that refuses a report, a job that fails for good, and a slide that cannot be read."""

import pytest

from dicom_io.errors import DicomError
from dicom_io.network.dimse import DimseArchive
from ecorad_node import operations
from ecorad_node.cohort.manifest import Entry
from ecorad_node.cohort.patient import Options, extract_patient
from ecorad_node.measure import slides
from ecorad_node.store import jobs, schema
from ecorad_node.store.schema import Lane
from nomogram import Record
from tests.support.dicom import altered, numbers, replaced_uid, texts
from tests.support.patients import clinical_row
from tests.support.servers import Archive
from tests.support.slides import marker_summary
from tests.support.stepped import on_both_databases

STAGE = "SYNTHETIC-001,,pT3,pN1b,64,2026-03-16\n"


class Refusing(Archive):
    """It turns down the first report that it meets, as often as `refusals` says."""

    first, refusals = None, 0

    def _store(self, event):
        self.first = self.first or event.request.AffectedSOPInstanceUID
        if event.request.AffectedSOPInstanceUID == self.first and self.refusals:
            self.refusals -= 1
            return 0xC000
        return super()._store(event)

    def settings(self, commit="false"):
        return f'send_to = ["pacs"]\npeers.pacs = {{ dicom = "{self.address}", commit = {commit} }}'

    @property
    def kept(self):
        return [each.SOPInstanceUID for each in self.reports]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(DimseArchive, "ask_commitment", lambda *_: None)
    with Refusing(tmp_path) as running:
        yield running


def report_and_withdraw(node, files):
    node.receive(*files)
    node.work()
    operations.withdraw(node.folder, "test", 1, "Wrong outline")
    node.work()
    return [each.uid for each in sorted(node.rows(schema.reports))]


@pytest.mark.parametrize(
    ("stepped", "commit"), [("sqlite", "true"), ("postgresql", "false")], indirect=["stepped"]
)
def test_a_refused_report_holds_up_no_later_one_and_never_follows_it(
    stepped, patient, archive, commit
):
    stepped.configure(archive.settings(commit))
    _, withdrawal = report_and_withdraw(stepped, patient(1))
    archive.refusals = 2
    assert "0xC000" in stepped.settle()[0].detail[-1]
    for _ in range(2):
        assert "0xC000" not in str(stepped.settle()[0].detail)
        assert archive.kept == [withdrawal]
    assert stepped.let_pass(31)[0].closed == (commit == "false")


def test_one_refusal_leaves_no_gap_in_the_chain(stepped, patient, archive):
    stepped.configure(archive.settings())
    made = report_and_withdraw(stepped, patient(1))
    archive.refusals = 1
    stepped.settle()
    stepped.settle()
    assert archive.kept == made


def fail(node, lane=Lane.REPORT):
    """End the due job as the dispatcher does after its last attempt, and do what follows."""
    node.intake.file_all()
    with node.folder.transaction() as db:
        jobs.claim(db, lane, 1)
        jobs.finish(db, jobs.get(db, 1, lane), "its process ended")
    return node.settle()[0]


@on_both_databases
def test_a_result_is_withdrawn_when_changed_input_cannot_be_scored(stepped, patient):
    stepped.receive(*patient(1))
    stepped.stage(clinical_row(1))
    stepped.settle()
    operations.rescore(stepped.folder, "test", 1)
    case = fail(stepped)
    assert (case.state, case.reports) == ("failed", 1)  # nothing that it rests on has changed

    stepped.stage(clinical_row(1, t_stage="pT4b"))
    case = fail(stepped)
    first, withdrawal = stepped.reports()
    assert (case.state, numbers(withdrawal)) == ("failed", {})
    assert "failed to score it again" in texts(withdrawal, "Conclusion")[0]
    operations.retry(stepped.folder, "test")
    assert fail(stepped).reports == 2

    operations.retry(stepped.folder, "test")
    assert (stepped.settle()[0].state, stepped.rows(schema.jobs)) == ("reported", [])
    last = stepped.reports()[-1]
    assert replaced_uid(last) == withdrawal.SOPInstanceUID
    assert numbers(last)["3-year survival"] < numbers(first)["3-year survival"]


def test_a_persons_withdrawal_goes_out_although_the_case_crashes_its_job(stepped, patient):
    stepped.receive(*patient(1))
    stepped.settle()
    operations.withdraw(stepped.folder, "test", 1, "Wrong patient")
    fail(stepped)
    assert "Wrong patient" in texts(stepped.reports()[-1], "Conclusion")[0]


@pytest.fixture
def reader(monkeypatch):
    """Slides cannot be read while this list holds a cause. Otherwise their counts are made up."""
    causes, summary = [], slides._summary

    def open_level(_):
        raise DicomError(causes[0])

    monkeypatch.setattr(slides, "open_level", open_level)
    monkeypatch.setattr(
        slides,
        "_summary",
        lambda x, *rest: summary(x, *rest) if causes else marker_summary(x.stain, 7, 9),
    )
    return causes


def test_a_slides_corrected_header_is_changed_input(stepped, slide, reader, tmp_path):
    stepped.stage(STAGE)
    stepped.receive(slide)
    stepped.settle()
    stepped.receive(altered(slide, tmp_path / "s.dcm", StudyDate="20250101"))
    stepped.work([Lane.REPORT])
    stepped.work([Lane.SLIDES])
    fail(stepped)
    assert numbers(stepped.reports()[-1]) == {}


def recoded(node, slide):
    def add_private(dataset):
        dataset.private_block(0x0011, "AN ARCHIVE", create=True).add_new(1, "LO", "its own")

    node.receive(altered(slide, node.scratch / "again.dcm", add_private))


@pytest.mark.parametrize(
    "again",
    [
        lambda node, _: operations.retry(node.folder, "test"),
        lambda node, _: node.let_pass(31),
        recoded,
        lambda node, slide: node.receive(slide),
    ],
    ids=["retry", "closing", "sent with other bytes", "sent again"],
)
def test_a_slide_that_could_not_be_read_is_tried_again(stepped, patient, slide, reader, again):
    reader.append("its codec cannot be loaded")
    stepped.stage(STAGE)
    stepped.receive(slide, *patient(1, "SYNTHETIC-001"))
    (case,) = stepped.settle()
    assert (case.state, case.detail) == ("reported", reader)
    reader.clear()
    again(stepped, slide)
    assert stepped.settle()[0].detail == []
    assert "Immune density in the tumour's centre" in numbers(stepped.reports()[-1])
    assert operations.retry(stepped.folder, "test") == 0


def test_a_cohorts_cache_keeps_no_slide_from_being_tried_again(slide, reader, tmp_path):
    paths = {"ct": (), "outline": (), "second_outline": (), "slides": (slide,)}
    entry = Entry(Record("A", accession="SYN20260317"), "SYNTHETIC-001", paths, {})
    reader.append("its codec cannot be loaded")
    assert extract_patient(entry, Options(), tmp_path).problems == reader
    reader.clear()
    assert extract_patient(entry, Options(), tmp_path).features["tissue_cd3_density_centre"] == 7
