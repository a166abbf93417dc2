"""Closing, expiry and erasure."""

import time

import pytest
from pydicom import dcmread, uid

from ecorad_node import operations
from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.store import schema, trash
from tests.support.dicom import altered, new_uids, numbers, texts
from tests.support.patients import clinical_row
from tests.support.stepped import on_both_databases


@on_both_databases
def test_a_closed_case_loses_its_pixels_and_a_late_stage_still_gets_a_report(
    stepped, run_case, ct, outline, slide
):
    stepped.receive(ct, outline, slide)
    stepped.settle()
    assert not stepped.let_pass(29)[0].closed
    assert stepped.images() == 17
    assert stepped.let_pass(2)[0].closed
    assert stepped.images() == 0

    stepped.stage("SYNTHETIC-001,,pT3,pN1b,64,2026-03-16\n")
    stepped.settle()
    _, late = stepped.reports()
    expected = run_case(ct, outline, slide).result
    survival = expected.prediction.estimate.survival_36.value
    assert numbers(late)["3-year survival"] == round(100 * survival, 2)
    # The slide could not be tied to a surgery until now, so closing had to measure it unasked.
    assert numbers(late)["Morisita-Horn index"] == round(expected.slides[0].morisita.value, 4)


def test_a_closed_case_outlives_an_upgrade(stepped, patient, monkeypatch):
    stepped.receive(*patient(1))
    stepped.settle()
    stepped.let_pass(31)
    for module in ("ecorad_node", "ecorad_node.fusion", "ecorad_node.store.site"):
        monkeypatch.setattr(f"{module}.__version__", "9.0")
    stepped.configure('send_to = ["out"]')
    operations.rescore(stepped.folder, "test")  # the version alone makes no new report
    stepped.settle()
    stepped.stage(clinical_row(1))
    stepped.settle()
    first, late = stepped.reports()
    assert numbers(late)["EcoRad signature"] == numbers(first)["EcoRad signature"]


def test_features_of_another_method_are_not_used_and_the_report_says_so(
    stepped, patient, monkeypatch
):
    files = patient(1)
    stepped.receive(*files)
    stepped.settle()
    stepped.let_pass(31)
    monkeypatch.setattr("ecorad.DEFINITION", "another")
    stepped.stage(clinical_row(1))
    stepped.settle()
    assert "pixels were deleted" in texts(stepped.reports()[-1], "Conclusion")[0]
    assert "EcoRad signature" not in numbers(stepped.reports()[-1])
    stepped.receive(*files)
    stepped.settle()
    assert "EcoRad signature" in numbers(stepped.reports()[-1])


@pytest.mark.parametrize("send_to", ["[]", '["out", "other"]'])
def test_nothing_undelivered_is_deleted(stepped, patient, tmp_path, send_to):
    stepped.configure(f"send_to = {send_to}")
    (tmp_path / "other").rmdir()
    stepped.receive(*patient(1))
    stepped.settle()
    assert not stepped.let_pass(1000)[0].closed
    assert stepped.images() == 5
    with pytest.raises(NodeError, match="not been delivered"):
        operations.erase(stepped.folder, "test", "SYNTHETIC-1", None)

    stepped.configure('send_to = ["out", "other"]')
    stepped.settle()
    assert not stepped.let_pass(29)[0].closed  # counted from the delivery, not from the images
    assert stepped.let_pass(2)[0].closed


def _reencoded(source, target, syntax):
    dataset = dcmread(source)
    if syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(target)
    return target


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian]
)
def test_a_closed_case_knows_its_images_in_any_syntax(stepped, patient, tmp_path, syntax):
    *ct, outline = patient(1)
    stepped.receive(*(_reencoded(x, tmp_path / x.name, syntax) for x in ct), outline)
    stepped.settle()
    stepped.let_pass(31)
    stepped.receive(altered(ct[2], tmp_path / "blank.dcm", PixelData=bytes(3200)))
    assert "Quarantined" in stepped.settle()[0].detail[-1]
    stepped.receive(*ct)
    assert not stepped.settle()[0].closed
    assert len(stepped.reports()) == 1
    assert stepped.let_pass(31)[0].closed
    assert stepped.images() == 0


def test_a_new_outline_on_a_closed_case_waits_for_the_pixels(stepped, patient, tmp_path):
    def shrink(dataset):
        dataset.PixelData = bytes(60) + dataset.PixelData[60:]

    *ct, outline = patient(1)
    stepped.receive(*ct, outline)
    stepped.settle()
    stepped.let_pass(31)
    stepped.receive(
        altered(outline, tmp_path / "s.dcm", shrink, ContentDate="29990101", **new_uids())
    )
    assert "Send it again" in stepped.settle()[0].detail[0]
    assert len(stepped.reports()) == 1
    stepped.receive(*ct)
    stepped.settle()
    first, second = (numbers(each)["Volume"] for each in stepped.reports())
    assert second < first


@on_both_databases
def test_series_without_an_outline_expire_and_no_others(stepped, patient, tmp_path):
    follow_up = patient(2, "SYNTHETIC-1")[:-1]
    *held, outline = patient(4)
    dose = altered(
        held[0], tmp_path / "x.dcm", SOPClassUID=uid.XRayRadiationDoseSRStorage, **new_uids()
    )
    held += [altered(outline, tmp_path / "s.dcm", PatientSex="M"), *patient(5, "SYNTHETIC-4")[:-1]]
    stepped.configure('send_to = ["out"]\nexpire_after_days = 10')
    stepped.receive(*patient(1), *follow_up, *patient(3)[:-1], *held, dose)
    stepped.settle()
    stepped.let_pass(9)
    assert stepped.images() == 26
    assert [case.state for case in stepped.let_pass(2)] == ["reported", "expired", "held"]
    assert stepped.images() == 15
    assert len(stepped.reports()) == 1

    stepped.receive(*patient(3))
    assert stepped.settle()[1].state == "reported"


def test_a_namesake_whose_images_have_expired_still_makes_a_record_ambiguous(stepped, patient):
    stepped.receive(*patient(1, "7", "NORTH")[:-1])
    stepped.let_pass(31)
    stepped.stage(clinical_row(1, "7"))
    stepped.receive(*patient(2, "7", "SOUTH"))
    assert "must name its issuer" in stepped.settle()[1].detail[-1]
    assert "3-year survival" not in numbers(stepped.reports()[-1])


@on_both_databases
def test_erasure_leaves_no_trace_and_spares_a_namesake(stepped, patient, tmp_path):
    files = patient(1, "7", "NORTH", PatientName="ERASE^ME")
    dose = altered(
        files[0], tmp_path / "x.dcm", SOPClassUID=uid.XRayRadiationDoseSRStorage, **new_uids()
    )
    stepped.receive(*files, dose, *patient(2, "7", "SOUTH"))
    stepped.stage(clinical_row(1, "7", "NORTH"), clinical_row(1, "7"))
    gone, kept = stepped.settle()
    stepped.receive(altered(dose, tmp_path / "y.dcm", **new_uids()))  # it is still in the inbox
    with pytest.raises(NodeError, match="Name the issuer"):
        operations.erase(stepped.folder, "test", "7", None)
    operations.erase(stepped.folder, "test", "7", "NORTH")

    (left,) = stepped.settle()
    assert (left.case, left.report_uid) == (
        kept.case,
        kept.report_uid,
    )  # not with the other's stage
    for path in stepped.folder.path.rglob("*"):
        assert path.is_dir() or not {x for x in (b"ERASE^ME", b"NORTH") if x in path.read_bytes()}
    assert "NORTH" not in str([stepped.rows(table) for table in schema.metadata.tables.values()])
    assert not stepped.folder.features(gone.case).exists()
    assert stepped.images() == 5
    with pytest.raises(NotFoundError):
        operations.erase(stepped.folder, "test", "7", "NORTH")
    stepped.receive(*files)
    assert stepped.settle()[-1].case > kept.case


def test_content_that_comes_again_is_not_deleted_with_its_earlier_copy(stepped, patient):
    files = patient(1)
    stepped.receive(*files)
    stepped.work()
    with stepped.folder.transaction() as db:
        trash.delete_instances(db, schema.instances.c.role == "ct")
    stepped.receive(*files)
    stepped.work()
    trash.empty(stepped.folder)
    assert stepped.images() == 5


def test_a_file_that_a_crash_left_unentered_goes_after_a_day(stepped, patient, monkeypatch):
    stepped.receive(*patient(1))
    stepped.work()
    before = set(stepped.folder.path.glob("files/*/*"))
    stray = stepped.folder.file(trash.store(stepped.folder, b"stray"))
    now = time.time()
    for then, left in ((now, {stray}), (now + 2 * 86400, set())):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda then=then: then)
            for subfolder in stray.parent.parent.iterdir():
                trash.collect_strays(stepped.folder, subfolder.name)
        trash.empty(stepped.folder)
        assert set(stepped.folder.path.glob("files/*/*")) == before | left
