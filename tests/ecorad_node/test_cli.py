import csv
import json
import shutil

import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import dcmread, uid

from tests.support.dicom import altered, chain, numbers, report_files
from tests.support.tools import ecorad, ecorad_here


def test_ct_gives_the_same_k_from_every_format(data, tmp_path):
    folder = data / "ct/colon"
    expected = json.loads((folder / "expected.json").read_text())
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "ct")))
    sitk.WriteImage(sitk.DICOMOrient(image, "PIR"), tmp_path / "ct.nrrd")
    for ct, outline in (
        (folder / "ct", folder / "seg.dcm"),
        (tmp_path / "ct.nrrd", folder / "mask.nii.gz"),
        (tmp_path / "ct.nrrd", folder / "seg.dcm"),
    ):
        found = json.loads(ecorad_here("ct", ct, outline, "--json").stdout)
        assert found["k"] == pytest.approx(expected["k_mean"], abs=1e-4)
        assert found["mask_voxels"] == expected["mask_voxels"]


def test_ct_measures_a_tumour_that_the_node_would_not_score(data):
    folder = data / "ct/sarcoma/STS_019"
    expected = json.loads((folder / "expected.json").read_text())["placements"][0]["k"]
    done = ecorad("ct", folder / "ct", folder / "rtstruct.dcm", "--placements", "1", "--json")
    assert json.loads(done.stdout)["k"] == expected


def test_a_scan_stored_the_other_way_round_gives_the_same_k(ct, outline, tmp_path):
    def prone(dataset):
        dataset.PixelData = dataset.pixel_array[::-1, ::-1].tobytes()
        dataset.ImageOrientationPatient = [-1, 0, 0, 0, -1, 0]
        dataset.ImagePositionPatient = [66.7, 66.7, dataset.ImagePositionPatient[2]]

    assert (
        ecorad_here("ct", altered(ct, tmp_path, prone), outline).stdout
        == ecorad_here("ct", ct, outline).stdout
    )


def test_slide_writes_every_nucleus(slide, tmp_path):
    found = json.loads(ecorad("slide", slide, "--cells", tmp_path / "cells.csv", "--json").stdout)
    with (tmp_path / "cells.csv").open() as file:
        cells = list(csv.DictReader(file))
    assert (found["stain"], found["nuclei"]) == ("cd3", len(cells))
    assert list(cells[0]) == ["x_um", "y_um", "kind"]
    assert {"tumour", "immune", "stromal"} <= {cell["kind"] for cell in cells}
    low, high = found["morisita_interval"]
    assert low < found["features"]["morisita"] < high


def test_an_undefined_index_is_null_and_no_error(tmp_path):
    Image.new("RGB", (300, 200), "white").save(tmp_path / "glass.png")
    found = json.loads(ecorad("slide", tmp_path / "glass.png", "--mpp", "0.5", "--json").stdout)
    assert set(found["features"].values()) == {found["features"]["morisita"]} == {None}


def test_predict_keeps_rows_in_order_and_ids_as_text(tmp_path):
    table = (
        "patient_id,t_stage,n_stage,age,m_stage\n007,pT3,N0,60,\n7,T4,N2,70,M1\n=1+1,2,0,50,M0\n"
    )
    (tmp_path / "table.csv").write_text(table)
    output = ecorad("predict", tmp_path / "table.csv").stdout
    assert output.startswith(
        "patient_id,submodel,linear_predictor,survival_36,survival_60,risk_group,"
    )
    first, outside, formula = csv.DictReader(output.splitlines())
    assert [first["patient_id"], outside["patient_id"], formula["patient_id"]] == [
        "007",
        "7",
        "'=1+1",
    ]
    assert 0 < float(first["survival_60"]) < float(first["survival_36"]) < 1
    assert outside["survival_36"] == outside["risk_group"] == ""
    assert "M1" in outside["reason"]


def analyze(*paths, clinical, out, status=0, command=ecorad_here):
    return command("analyze", *paths, "--clinical", clinical, "--out", out, status=status)


def test_analyze_again_makes_nothing_new_until_the_input_changes(synthetic, ct, outline, tmp_path):
    table, folder = shutil.copy(synthetic / "clinical.csv", tmp_path), tmp_path / "SYNTHETIC-001"
    for command in (ecorad_here, ecorad):
        analyze(ct, outline, clinical=table, out=tmp_path, command=command)
    (first,) = report_files(folder.rglob("*.dcm"))
    result = json.loads((folder / "result.json").read_text())
    survival = result["prediction"]["estimate"]["survival_36"]["value"]
    assert numbers(dcmread(first))["3-year survival"] == round(100 * survival, 2)
    (tmp_path / "clinical.csv").write_text(
        (synthetic / "clinical.csv").read_text().replace("pT3", "pT4")
    )
    analyze(ct, outline, clinical=table, out=tmp_path)
    (current,) = report_files(folder.glob("*.dcm"))
    assert (
        chain([dcmread(x) for x in report_files(folder.rglob("*.dcm"))])[1].SOPInstanceUID
        == current.stem
    )


def test_analyze_keeps_patients_apart_and_ids_out_of_paths(synthetic, slide, tmp_path):
    for number, issuer in enumerate(("NORTH", "SOUTH")):
        identity = {"PatientID": "../7", "IssuerOfPatientID": issuer}
        altered(slide, tmp_path / f"in/{number}.dcm", SOPInstanceUID=uid.generate_uid(), **identity)
    (tmp_path / "table.csv").write_text(
        "patient_id,issuer,t_stage,n_stage,age,surgery_date\n../7,NORTH,2,0,50,2026-03-16\n"
        "../7,,4,2,50,2026-03-16\n../07,SOUTH,3,1,50,2026-03-16\n"
    )
    done = analyze(tmp_path / "in", clinical=tmp_path / "table.csv", out=tmp_path / "out", status=2)
    assert "must name its issuer" in done.stderr
    assert len(list(tmp_path.glob("out/*/result.json"))) == 2
    (report,) = map(dcmread, report_files(tmp_path.glob("out/*/*.dcm")))
    assert report.IssuerOfPatientID == "NORTH"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("truncated", "08.dcm: it is truncated"),
        ("no CT", "outline.dcm: its CT"),
        ("other scan", "outline.dcm: it was drawn on another scan"),
        ("stage", "clinical.csv, row 2, column t_stage: 'pT7'"),
        ("two rows", "clinical.csv: patient 'SYNTHETIC-001' has two rows"),
        ("no spacing", "slide.dcm: it records no pixel spacing"),
    ],
)
def test_bad_input_names_its_file_and_gives_no_number(synthetic, tmp_path, fault, message):
    folder = shutil.copytree(synthetic, tmp_path / "in")
    table = folder / "clinical.csv"
    text = table.read_text()
    if fault != "no spacing":
        (folder / "slide.dcm").unlink()
    match fault:
        case "truncated":
            (folder / "ct/08.dcm").write_bytes((folder / "ct/08.dcm").read_bytes()[:40_000])
        case "no CT":
            shutil.rmtree(folder / "ct")
        case "other scan":
            altered(folder / "outline.dcm", folder / "outline.dcm", FrameOfReferenceUID="1.2.3")
        case "stage":
            table.write_text(text.replace("pT3", "pT7"))
        case "two rows":
            table.write_text(text + text.splitlines()[1].replace("2026", "2020"))
        case "no spacing":
            altered(folder / "slide.dcm", folder / "slide.dcm", SharedFunctionalGroupsSequence=None)
    done = analyze(folder, clinical=table, out=tmp_path / "out", status=2, command=ecorad)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not done.stdout
    assert not list(tmp_path.glob("out/**/*.dcm"))


def test_an_import_names_the_columns_that_it_does_not_read(tmp_path):
    (tmp_path / "t.csv").write_text("patient_id,t_stage,n_stage,age,Mets,M\nA,3,0,50,liver,1\n")
    done = ecorad("clinical", "import", tmp_path / "t.csv", "--data", tmp_path / "node")
    assert done.stdout == "Imported 1 clinical record.\nColumns not read: Mets.\n"
