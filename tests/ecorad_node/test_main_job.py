"""The whole job on real images, with Orthanc and DCMTK as the other side."""

import json
import time

import highdicom
import pytest
from pydicom import dcmread

from dicom_io.network.peers import Peer
from ecorad_node.demo.run import HOST, free_port
from tests.support.archives import orthanc
from tests.support.dicom import chain, numbers, report_files, validate
from tests.support.servers import Archive, Node
from tests.support.tools import ecorad, run, tool

HEADLINE = {"EcoRad signature", "Morisita-Horn index", "3-year survival", "5-year survival"}


@pytest.fixture(scope="module")
def parts(data):
    return {
        "ct": sorted((data / "ct/colon/ct").iterdir()),
        "outline": [data / "ct/colon/seg.dcm"],
        "slide": sorted((data / "slides/colon-cd3").iterdir()),
    }


@pytest.fixture(scope="module")
def offline(data, tmp_path_factory):
    """The numbers that `ecorad analyze` gives."""
    out = tmp_path_factory.mktemp("analyze")
    paths = data / "ct/colon", data / "slides/colon-cd3"
    ecorad("analyze", *paths, "--clinical", data / "ct/clinical.csv", "--out", out)
    (report,) = report_files(out.glob("*/*.dcm"))
    found = numbers(dcmread(report))
    k = json.loads((data / "ct/colon/expected.json").read_text())["k_mean"]
    assert {name: found[name] for name in k} == pytest.approx(k, abs=1e-4)
    assert set(found) >= HEADLINE
    return found


def test_orthanc_routes_a_case_and_gets_the_fused_report(data, parts, offline, tmp_path):
    dicom_port = free_port()
    node = Node(tmp_path, [f"ORTHANC@{HOST}:{dicom_port}"], settings="")
    with orthanc(tmp_path / "pacs", DicomPort=dicom_port) as pacs, node:
        pacs.know(Peer("ECORAD", HOST, node.port))

        def call(path, body=None):
            return pacs.call("POST" if body else "GET", path, json=body)

        def route_everything():
            assert call("/modalities/ECORAD/store", call("/patients"))["FailedInstancesCount"] == 0

        def reports():
            return call("/tools/find", {"Level": "Instance", "Query": {"Modality": "SR"}})

        pacs.load(*(file for files in parts.values() for file in files))
        ecorad("clinical", "import", data / "ct/clinical.csv", "--data", node.data)
        route_everything()
        sent = time.monotonic()
        (case,) = node.settle()
        (found,) = call(
            "/tools/find", {"Level": "Instance", "Query": {"SOPInstanceUID": case.report_uid}}
        )
        assert time.monotonic() - sent < 60
        study = call(f"/instances/{found}/study")["MainDicomTags"]["StudyInstanceUID"]
        (tmp_path / "report.dcm").write_bytes(pacs.http.get(f"/instances/{found}/file").content)

        route_everything()  # this time with the node's own report among it
        assert node.settle()[0].reports == len(reports()) == case.reports

    assert study == dcmread(parts["ct"][0]).StudyInstanceUID
    validate(tmp_path / "report.dcm")
    report = highdicom.sr.srread(tmp_path / "report.dcm")
    assert len(report.content.get_volumetric_roi_measurement_groups()) == 1
    assert numbers(report) == offline


def test_storescu_in_another_order_ends_with_the_same_numbers(data, parts, offline, tmp_path):
    def store(files, *options):
        run(tool("storescu"), *options, "-aec", "ECORAD", HOST, node.port, *files)

    with Archive(tmp_path) as archive, Node(tmp_path, [archive.address], "quiet_s = 2") as node:
        for part in ("slide", "outline", "clinical", "ct"):
            if part == "clinical":
                ecorad("clinical", "import", data / "ct/clinical.csv", "--data", node.data)
            else:
                store(parts[part][::-1], "-R", "-xy")
            node.settle()
        count = len(archive.files)
        store([*parts["ct"], *parts["outline"]], "-R", "-xi")  # again, in another syntax
        assert node.settle()[0].reports == count
    assert numbers(chain(archive.reports)[-1]) == offline
