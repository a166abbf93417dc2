"""Lanes, holds and rescoring."""

import json
from dataclasses import replace

import pytest
from pydicom import dcmread

from ecorad_node import operations
from ecorad_node.errors import NodeError
from ecorad_node.store import audit, jobs, overview, schema
from ecorad_node.store.inbox import Inbox
from ecorad_node.store.schema import Lane
from nomogram import Record, load_model
from tests.support.dicom import altered, box, new_uids, numbers, structure_set, texts
from tests.support.patients import clinical_row
from tests.support.stepped import on_both_databases

STAGE = "SYNTHETIC-001,,{},pN1b,64,2026-03-16\n"
INDEX = "Morisita-Horn index"


@on_both_databases
def test_a_stage_from_a_to_b_and_back_gives_three_reports_in_one_chain(stepped, patient):
    stepped.receive(*patient(1))
    for stage in ("pT2", "pT4a", "pT2", "pT2"):
        stepped.stage(clinical_row(1, t_stage=stage))
        stepped.settle()
    a, b, back = map(numbers, stepped.reports())
    assert a == back != b


@on_both_databases
def test_patients_with_one_id_and_two_issuers_never_mix(stepped, patient):
    north, south = patient(1, "7", "NORTH"), patient(2, "7", "SOUTH")
    stepped.receive(*(file for pair in zip(north, south, strict=True) for file in pair))
    stepped.receive(*patient(3, "007"))
    stepped.stage(clinical_row(1, "7", "NORTH"), clinical_row(2, "7", "SOUTH"))
    for case, files, age in zip(stepped.settle(), (north, south), (41, 42), strict=False):
        report = dcmread(case.report_file)
        assert (report.IssuerOfPatientID, numbers(report)["Age at surgery"]) == (case.issuer, age)
        assert report.StudyInstanceUID == dcmread(files[0]).StudyInstanceUID
    assert "3-year survival" not in numbers(stepped.reports("007")[0])
    assert [case.patient_id for case in stepped.settle()] == ["7", "7", "007"]


def test_a_namesake_from_another_issuer_takes_the_stage_from_both(stepped, patient):
    stepped.stage(clinical_row(1))
    stepped.receive(*patient(1))
    stepped.settle()
    stepped.receive(patient(2, "SYNTHETIC-1", "SOUTH")[0])
    assert all("must name its issuer" in case.detail[-1] for case in stepped.settle())
    staged, unstaged = stepped.reports()
    assert "3-year survival" in set(numbers(staged)) - set(numbers(unstaged))


def test_a_resent_instance_is_a_correction_or_is_quarantined(stepped, patient, tmp_path):
    files = patient(1)
    stepped.receive(*files)
    stepped.settle()
    stepped.receive(altered(files[2], tmp_path / "blank.dcm", PixelData=bytes(3200)))
    assert "Quarantined" in stepped.settle()[0].detail[-1]
    assert len(stepped.reports()) == 1

    stepped.receive(*patient(1, "SYNTHETIC-2", PatientName="SYNTHETIC^OTHER"))
    stepped.settle()
    (first, withdrawal), (new,) = stepped.reports("SYNTHETIC-1"), stepped.reports("SYNTHETIC-2")
    assert numbers(withdrawal) == {}
    assert numbers(new) == numbers(first)


def test_the_report_on_a_ct_goes_ahead_of_its_slides(stepped, ct, outline, slide, tmp_path):
    stepped.stage(STAGE.format("pT3"))
    stepped.receive(slide, ct, outline)
    assert stepped.settle([Lane.REPORT])[0].state == "queued"
    (first,) = stepped.reports()
    assert INDEX not in numbers(first)
    assert any("report with them will follow" in x for x in texts(first, "Comment"))
    assert stepped.settle()[0].state == "reported"
    fused = numbers(stepped.reports()[1])
    assert INDEX in fused and fused["3-year survival"] == numbers(first)["3-year survival"]

    # One more slide makes no report until it is read, but a changed stage does not wait for it.
    stepped.receive(altered(slide, tmp_path / "s.dcm", ContainerIdentifier="2", **new_uids()))
    stepped.settle([Lane.REPORT])
    assert len(stepped.reports()) == 2
    stepped.stage(STAGE.format("pT4a"))
    stepped.settle([Lane.REPORT])
    assert numbers(stepped.reports()[2])["3-year survival"] < fused["3-year survival"]


def test_an_arriving_slide_neither_puts_off_nor_voids_the_report(stepped, ct, outline, slide):
    stepped.receive(ct, outline)
    stepped.intake.file_all()
    before = stepped.rows(schema.jobs), stepped.rows(schema.cases)[0].revision
    stepped.receive(slide)
    stepped.intake.file_all()
    assert (stepped.rows(schema.jobs), stepped.rows(schema.cases)[0].revision) == before


def test_a_slide_that_keeps_crashing_is_left_out_until_a_retry(stepped, ct, outline, slide):
    stepped.stage(STAGE.format("pT3"))
    stepped.receive(ct, outline, slide)
    (case,) = stepped.settle([Lane.REPORT])
    with stepped.folder.transaction() as db:
        jobs.claim(db, Lane.SLIDES, case.case)
        jobs.finish(db, jobs.get(db, case.case, Lane.SLIDES), "its process ended")
    assert stepped.settle()[0].state == "failed"
    assert "One CD3 slide could not be analysed." in texts(stepped.reports()[-1], "Comment")
    assert overview.page(stepped.folder, state="reported") == []
    assert operations.retry(stepped.folder, "test") == 1
    assert stepped.settle()[0].state == "reported"
    assert INDEX in numbers(stepped.reports()[-1])


def test_a_ruling_on_identity_covers_only_what_was_there_to_see(stepped, patient, tmp_path):
    *ct, outline = patient(1)
    stepped.receive(*ct, altered(outline, tmp_path / "s.dcm", PatientName="MARRIED^NAME"))
    (case,) = stepped.settle()
    assert case.state == "held"
    operations.confirm_identity(stepped.folder, "test", case.case)
    assert stepped.settle()[0].state == "reported"
    assert any("A person has confirmed" in x for x in texts(stepped.reports()[0], "Comment"))
    stepped.receive(altered(outline, tmp_path / "s.dcm", PatientName="THIRD^NAME"))
    assert stepped.settle()[0].state == "held"
    assert numbers(stepped.reports()[-1]) == {}


def test_a_person_chooses_between_two_tumours(stepped, ct, tmp_path):
    both = {("GTV1", "GTV"): box(0, -20, 20), ("GTV2", "GTV"): box(-40, -20, 24)}
    drawn = structure_set(ct, tmp_path / "rt.dcm", both)
    stepped.receive(ct, drawn.path)
    (case,) = stepped.settle()
    assert case.state == "held"
    with pytest.raises(NodeError, match="no outline"):
        operations.choose_segment(stepped.folder, "test", case.case, drawn.uid, 3)
    operations.choose_segment(stepped.folder, "test", case.case, drawn.uid, 2)
    stepped.settle()
    assert numbers(stepped.reports()[0])["Volume"] == pytest.approx(24 * 24 * 7.5 / 1000, rel=0.05)
    operations.forget_rulings(stepped.folder, "test", case.case)
    assert stepped.settle()[0].state == "held"


@on_both_databases
def test_rescoring_uses_the_new_model_even_when_closed_and_lets_new_input_go_first(
    stepped, patient, tmp_path
):
    content = json.loads(load_model().content)
    (tmp_path / "new.json").write_text(json.dumps(content | {"name": "Refitted"}))
    stepped.receive(*patient(1))
    stepped.settle()
    stepped.let_pass(31)
    assert operations.rescore(stepped.folder, "test") == 1
    assert stepped.settle()[0].reports == 1

    operations.rescore(stepped.folder, "test", model=tmp_path / "new.json")
    stepped.receive(*patient(2))
    stepped.intake.file_all()
    with stepped.folder.reading() as db:
        assert jobs.due(db, Lane.REPORT, 5) == [2, 1]
    stepped.settle()
    checksum = load_model(tmp_path / "new.json").checksum
    assert checksum in str(texts(stepped.reports("SYNTHETIC-1")[1], "Provenance"))
    assert checksum not in str(texts(stepped.reports("SYNTHETIC-2")[0], "Provenance"))


def test_what_was_acknowledged_before_a_crash_is_filed_in_order_with_its_sender(
    stepped, patient, tmp_path
):
    *ct, outline = patient(1)
    corrected = altered(outline, tmp_path / "s.dcm", SeriesDescription="Corrected")
    stepped.receive(*ct, outline, corrected, sender="A/B.C")
    Inbox(stepped.folder).file_all(0)  # one that remembers nothing
    stepped.work()
    rows = stepped.rows(schema.instances)
    assert [row.standing for row in rows[-2:]] == ["replaced", "current"]
    assert {row.sender for row in rows} == {"A/B.C@127.0.0.1"}


@on_both_databases
@pytest.mark.parametrize("patient_id", ["A\0B", "A" * 3000])
def test_an_id_that_no_database_can_index_is_refused(stepped, patient, patient_id):
    with pytest.raises(ValueError, match="not text of up to"):
        stepped.receive(patient(1, patient_id)[0])
    with pytest.raises(NodeError, match="not text of up to"):
        operations.save_records(stepped.folder, "test", [Record(patient_id, age=50)])


def test_the_audit_trail_says_who_did_what(stepped, patient):
    stepped.receive(*patient(1))
    stepped.stage(clinical_row(1))
    (case,) = stepped.settle()
    operations.withdraw(stepped.folder, "a radiologist", case.case, "Wrong outline")
    with stepped.folder.reading() as db:
        entries = audit.entries(db, patient_id="SYNTHETIC-1")
    assert {(each.actor, each.action) for each in entries} == {
        ("PACS@127.0.0.1", "sent"),
        ("test", "changed record"),
        ("node", "reported"),
        ("node", "delivered"),
        ("a radiologist", "withdrew"),
    }
    assert "SYNTHETIC" not in str([replace(each, patient_id=None) for each in entries])


@on_both_databases
def test_listing_pages_filters_and_counts_agree(stepped, patient):
    stepped.receive(*patient(1), patient(2)[0], patient(3)[0])
    stepped.stage(clinical_row(1), clinical_row(9))
    stepped.work()
    stepped.stage(clinical_row(3))
    folder = stepped.folder
    assert [x.case for x in overview.page(folder, limit=2)] == [3, 2]
    assert [x.case for x in overview.page(folder, before=2)] == [1]
    assert [x.patient_id for x in overview.without_images(folder)] == ["SYNTHETIC-9"]
    with folder.reading() as db:
        counts = overview.counts(db)
    assert counts == dict.fromkeys(overview.STATES, 0) | {"reported": 1, "waiting": 1, "queued": 1}
    assert counts == {state: len(overview.page(folder, state=state)) for state in overview.STATES}
