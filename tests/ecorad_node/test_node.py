"""The running node, on real sockets, with the synthetic patient."""

import json

import pytest

from tests.support.dicom import altered, chain, new_uids, numbers, texts
from tests.support.servers import Archive, Node, http
from tests.support.tools import ecorad, ecorad_here, wait_for


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path) as running:
        yield running


@pytest.fixture
def node(tmp_path, archive):
    with Node(tmp_path, [archive.address]) as running:
        yield running
    assert "SYNTHETIC" not in running.log.read_text()
    levels = {json.loads(line)["level"] for line in running.log.read_text().splitlines()}
    assert levels == {"INFO"}


def import_clinical(node, synthetic, old="", new="", status=0):
    table = node.data.parent / "table.csv"
    table.write_text((synthetic / "clinical.csv").read_text().replace(old, new))
    ecorad_here("clinical", "import", table, "--data", node.data, status=status)


def test_a_case_grows_and_each_report_replaces_the_last(
    node, archive, synthetic, ct, outline, slide
):
    assert json.loads(http(node.console_port, "/health"))["status"] == "ok"
    node.send(outline)
    node.settle()
    assert "its CT (series" in ecorad("cases", "--data", node.data).stdout
    node.send(*sorted(ct.iterdir())[:9])
    assert "lacks slices" in node.settle()[0].detail[0]
    assert archive.reports == []

    node.send(ct)
    assert "clinical record" in node.settle()[0].detail[0]
    import_clinical(node, synthetic, "pT3", "T9", status=2)
    import_clinical(node, synthetic)
    node.settle()
    node.send(slide)
    assert node.settle()[0].detail == []
    found = [set(numbers(report)) for report in chain(archive.reports)]
    wanted = ["EcoRad signature", "3-year survival", "Morisita-Horn index"]
    assert [[name in each for name in wanted] for each in found] == [
        [1, 0, 0],
        [1, 1, 0],
        [1, 1, 1],
    ]

    node.send(slide, outline, ct, *archive.files)
    import_clinical(node, synthetic)
    node.settle()
    assert len(archive.files) == 3

    for stage in ("pT4a", "pT3"):
        import_clinical(node, synthetic, "pT3", stage)
        node.settle()
    *_, before, worse, back = chain(archive.reports)
    assert numbers(before) == numbers(back)
    assert numbers(worse)["3-year survival"] < numbers(back)["3-year survival"]


def test_kill_9_and_a_restart_give_one_current_report(
    tmp_path, archive, synthetic, ct, outline, slide
):
    archive.status = 0xA700
    node = Node(tmp_path, [archive.address], "quiet_s = 1")
    import_clinical(node, synthetic)
    with node:
        node.send(slide, ct, outline)
        # The slide is being read, and the report on the CT is undelivered.
        wait_for(lambda: "0xA700" in str(node.cases()[0].detail))
        node.kill()
        archive.status = 0
        node.start().settle()
        node.send(slide, ct, outline)
        assert node.settle()[0].reports == 2
    _, report = chain(archive.reports)  # the first is on the CT, which does not wait for the slide
    assert {"EcoRad signature", "Exploratory survival at 3 years"} <= set(numbers(report))


def test_neither_a_ct_nor_a_stop_waits_for_slides(tmp_path, archive, synthetic, slide, patient):
    with Node(tmp_path, [archive.address], "quiet_s = 0.2") as node:
        for number in range(8):
            glass = {"ContainerIdentifier": str(number), **new_uids()}
            node.send(altered(slide, tmp_path / "slide.dcm", **glass))
        import_clinical(node, synthetic)
        wait_for(lambda: "slides job started" in node.log.read_text())
        node.send(*patient(1))
        wait_for(lambda: archive.files)
    assert node.cases()[0].state == "running"
    with node:
        node.settle()
    assert [each.PatientID for each in archive.reports] == ["SYNTHETIC-1", "SYNTHETIC-001"]


def test_an_operator_resolves_a_hold_and_withdraws_a_result(
    node, archive, synthetic, patient, slide, tmp_path
):
    import_clinical(node, synthetic)
    assert node.cases()[0].state == "waiting"
    other = altered(slide, tmp_path / "s.dcm", PatientSex="M", SeriesInstanceUID="1.2.3")
    node.send(other, *patient(1, "SYNTHETIC-001"))
    assert (node.settle()[0].state, archive.reports) == ("held", [])
    for command, state in (
        (["set-aside", "1.2.3"], "reported"),
        (["withdraw", "SYNTHETIC-001", "--reason", "Wrong outline"], "withdrawn"),
        (["withdraw", "SYNTHETIC-001", "--undo"], "reported"),
    ):
        ecorad(*command, "--data", node.data)
        assert node.settle()[0].state == state
    first, withdrawal, restored = chain(archive.reports)
    assert "Wrong outline" in texts(withdrawal, "Conclusion")[0]
    assert numbers(restored) == numbers(first)


def test_slices_that_never_come_are_given_up(tmp_path, archive, synthetic, ct, outline):
    with Node(tmp_path, [archive.address], "quiet_s = 0.5\nmissing_slices_wait_s = 4") as node:
        import_clinical(node, synthetic)
        node.send(outline, *sorted(ct.iterdir())[::2])
        (report,) = wait_for(lambda: archive.reports)
    assert "gap through the tumour" in texts(report, "Conclusion")[0]
    assert "EcoRad signature" not in numbers(report)


def test_reports_wait_for_a_destination_and_a_dead_one_blocks_no_other(tmp_path, archive, patient):
    with Node(tmp_path, []) as node:
        node.send(*patient(1))
        node.settle()
        assert "another node" in ecorad("serve", "--data", node.data, status=2).stderr
    late = Archive(tmp_path)
    with Node(tmp_path, [late.address, archive.address]) as node:
        wait_for(
            lambda: (
                archive.files
                and f"delivery to {late.address}. ARCHIVE" in str(node.cases()[0].detail)
            )
        )
        with late:
            node.settle()
    assert len(archive.files) == 1
    assert late.reports == archive.reports


def test_a_job_that_keeps_failing_is_shown_and_a_restart_runs_it_again(tmp_path, archive, patient):
    with Node(tmp_path, [archive.address], "quiet_s = 0.5\njob_timeout_s = 0.001") as node:
        node.send(*patient(1))
        (case,) = node.settle()
        assert case.state == "failed"
        assert "ran for more than" in case.detail[0]
        assert "1 job again" in ecorad("retry", "SYNTHETIC-1", "--data", node.data).stdout
        assert node.settle()[0].state == "failed"
    with Node(tmp_path, [archive.address]):
        assert wait_for(lambda: len(archive.files)) == 1
