import json
import os
import shutil
import signal
import subprocess
from functools import partial

import pytest
import SimpleITK as sitk
from distributed import Client

from benchmarks.cluster import dask_cluster
from dicom_io.instances import read_instance
from ecorad_node.cohort import extract as extraction
from ecorad_node.cohort import patient
from ecorad_node.cohort.manifest import read_manifest
from ecorad_node.cohort.runners import Crash, run_here
from ecorad_node.demo.cohort import write_cohort
from ecorad_node.demo.run import free_port
from ecorad_node.slides.summaries import read_summaries
from ecorad_node.store.folder import open_folder
from ecorad_node.store.inbox import Inbox
from nomogram import predict, read_records
from nomogram.cohort import read_cohort
from nomogram.recipe import Options, train
from tests.support.cohorts import patients, read, write
from tests.support.dicom import altered, box, structure_set
from tests.support.tools import ECORAD, absent, ecorad_here, wait_for

PATIENTS = 16


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_cohort(folder, PATIENTS)
    options = ("--clinical", folder / "clinical.csv", "--out", folder / "manifest.csv")
    ecorad_here("cohort", "draft", folder / "images", *options)
    return folder


def extract(manifest, out, *options, status=0):
    command = "cohort", "extract", manifest, "--out", out, "--jobs", 1
    return ecorad_here(*command, *options, status=status)


def start(manifest, out, *options):
    """Return once the first patient is done."""
    command = [*ECORAD, "cohort", "extract", manifest, "--out", out, *options]
    process = subprocess.Popen(command, start_new_session=True)
    wait_for(lambda: remembered(out))
    return process


def remembered(out):
    return {x: x.stat().st_mtime_ns for x in out.parent.glob("ecorad-cache/patients/*.json")}


def test_a_killed_run_and_a_cluster_that_loses_a_worker_give_one_table(study, tmp_path):
    manifest, here, there = study / "manifest.csv", tmp_path / "a/t.csv", tmp_path / "b/t.csv"
    process = start(manifest, here)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    before = remembered(here)
    assert len(before) < PATIENTS
    assert not here.exists()
    extract(manifest, here)
    assert remembered(here).items() > before.items()

    with dask_cluster(tmp_path) as (address, workers):
        process = start(manifest, there, "--cluster", address)
        workers[0].kill()
        assert len(remembered(there)) < PATIENTS
        assert process.wait(200) == 0
    assert there.read_bytes() == here.read_bytes()
    first = study / "images/SYNTHETIC-101"
    k = json.loads(ecorad_here("ct", first / "ct", first / "outline.dcm", "--json").stdout)["k"]
    assert {name: float(read(here)[0][name]) for name in k} == k
    assert len(read_cohort([here])) == PATIENTS


def test_each_failed_patient_is_named_and_is_measured_once_mended(study, tmp_path, monkeypatch):
    images = shutil.copytree(study / "images", tmp_path / "images")
    ids = [f"SYNTHETIC-{101 + i}" for i in range(7)]
    columns = {
        "Patient ID": ids,
        "CT": [f"images\\{x}\\ct" for x in ids],
        "outline": [f"images/{x}/outline.dcm" for x in ids],
        "surgery_date": ["16 Mar 2026"] * 6 + ["2026-01-05"],
        "note": ["=1+1", "-", "-0.5", *[""] * 4],
    }
    columns["CT"][1], columns["outline"][2], columns["outline"][3] = (
        f"images/{ids[0]}/ct",
        "gone.dcm",
        "",
    )
    whole = (cut := images / ids[4] / "ct/1.dcm").read_bytes()
    cut.write_bytes(whole[:-100])
    altered(images / ids[5] / "ct", images / ids[5] / "ct", SeriesDescription="arterial")
    manifest, out = write(tmp_path / "manifest.csv", columns), tmp_path / "t.csv"
    done, rows = extract(manifest, out), read(out)
    assert "Measured 1 of 7" in done.stdout
    causes = (
        "PatientID 'SYNTHETIC-101'",
        "gone.dcm: No such",
        "outline",
        "truncated",
        "arterial",
        "after surgery",
    )
    for row, cause in zip(rows[1:], causes, strict=True):
        assert cause in row["extraction_problems"]
        assert f"{row['Patient ID']}: {row['extraction_problems']}" in done.stderr
        assert row["k_sd_0"] == ""
    assert [row["note"] for row in rows[:3]] == ["'=1+1", "-", "-0.5"]

    cut.write_bytes(whole)
    altered(images / ids[0] / "ct", images / ids[0] / "ct", SeriesDescription="unenhanced")
    extract(manifest, out)
    assert [bool(row["k_sd_0"]) for row in read(out)] == [0, 0, 0, 0, 1, 0, 0]
    assert "not the manifest" in extract(manifest, manifest, status=2).stderr
    monkeypatch.setattr("distributed.Client", lambda at, timeout, new=Client: new(at, timeout=0.5))
    elsewhere = ("--cache", tmp_path / "new", "--cluster", f"tcp://127.0.0.1:{free_port()}")
    assert "no Dask scheduler" in extract(manifest, out, *elsewhere, status=2).stderr


def test_a_patient_with_a_problem_or_a_lost_summary_is_tried_again(tmp_path, monkeypatch):
    (tmp_path / "slide.dcm").touch()
    manifest = write(tmp_path / "m.csv", {"patient_id": ["A"], "slides": ["slide.dcm"]})
    entries, options = read_manifest(manifest), patient.Options(summaries=tmp_path)
    summary = tmp_path / entries[0].summary_name

    def found(value, *problems):
        result = patient.Extracted({"x": value}, problems=list(problems))
        monkeypatch.setattr(extraction, "run_here", lambda *_: [(0, result)])
        ((_, answer),) = extraction.extract(entries, options, tmp_path / "cache")
        summary.touch()
        return answer.features["x"]

    assert [found(1, "The CT is damaged."), found(2), found(3)] == [1, 2, 2]
    summary.unlink()
    assert found(4) == 4


def test_every_option_and_the_slide_reach_the_table(synthetic, tmp_path):
    try:
        import radiomics  # noqa: F401
    except ImportError:
        absent("pyradiomics is not installed; run make pyradiomics")
    second = structure_set(
        synthetic / "ct", tmp_path / "second.dcm", {("Tumour", "GTV"): box(6, -16, 22)}
    )
    columns = {
        "patient_id": ["case 1"],
        "dicom_patient_id": ["SYNTHETIC-001"],
        "surgery_date": ["2026-03-16"],
        "second_outline": [second.path],
        "slides": [synthetic / "slide.dcm"],
        **dict.fromkeys(["ct", "outline"], (synthetic,)),
    }
    options = ("--size", 5, "--placements", 1, "--all-sizes", "--averaged", "--pyradiomics")
    options += ("--summaries", tmp_path / "summaries")
    extract(write(tmp_path / "m.csv", columns), tmp_path / "t.csv", *options)
    (row,), sizes = read(tmp_path / "t.csv"), read(tmp_path / "t-sizes.csv")
    assert (row["extraction_problems"], row["definition_ecorad"]) == ("", "ecorad-k/1, size 5")
    counts = [
        sum(name.startswith(x) for name in row)
        for x in ("k_", "reader2_k_", "avg_", "pyradiomics_")
    ]
    assert counts == [45, 45, 45, 107]
    assert float(row["avg_mean_0"]) == pytest.approx(float(row["pyradiomics_firstorder_mean"]))
    assert float(row["volume_ml"]) == pytest.approx(
        float(row["pyradiomics_shape_voxelvolume"]) / 1000
    )
    assert any(row[name] != row[f"reader2_{name}"] for name in row if name.startswith("k_"))
    assert [each["subregion_px"] for each in sizes] == list(map(str, range(3, 11)))
    assert all(row[name] == x for name, x in sizes[2].items() if name.startswith("k_"))
    slide = json.loads(ecorad_here("slide", synthetic / "slide.dcm", "--json").stdout)["features"]
    for name in ("morisita_cd3", "tissue_cd3_density_centre"):
        assert float(row[name]) == pytest.approx(slide[name])
    (summary,) = read_summaries(*(tmp_path / "summaries").iterdir())
    assert (tmp_path / "summaries" / read_manifest(tmp_path / "m.csv")[0].summary_name).exists()
    assert summary.stain == "cd3"


def test_a_model_of_slide_features_gets_them_in_the_node(synthetic, tmp_path):
    name = "tissue_cd3_density_centre"
    first = read(synthetic / "clinical.csv")[0] | {"slides": synthetic / "slide.dcm"}
    extract(write(tmp_path / "m.csv", {x: [y] for x, y in first.items()}), tmp_path / "t.csv")
    (row,) = read(tmp_path / "t.csv")
    columns = patients(300, effects={"morisita_cd3": -1, name: -2}, k=())
    columns |= {name: 900 * columns[name]} | {
        x: [y] * 300 for x, y in row.items() if "definition" in x
    }
    cohort = read_cohort([write(tmp_path / "cohort.csv", columns)])
    model = train(cohort, Options(rounds=5), name="slides").model
    (tmp_path / "model.json").write_bytes(model.content)

    options = ("--model", tmp_path / "model.json", "--clinical", synthetic / "clinical.csv")
    ecorad_here("analyze", synthetic / "slide.dcm", *options, "--out", tmp_path)
    found = json.loads((tmp_path / "SYNTHETIC-001/result.json").read_text())["prediction"]
    expected = predict(model, read_records(tmp_path / "t.csv", features=model.features)[0])
    assert (found["submodel"], found["exploratory"]) == ("clinical+tissue+morisita_cd3", None)
    assert found["estimate"]["linear_predictor"] == pytest.approx(
        expected.estimate.linear_predictor
    )


def test_nifti_gives_the_k_of_dicom_under_the_same_rules(data, tmp_path):
    colon = data / "ct/colon"
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(colon / "ct")))
    sitk.WriteImage(image, tmp_path / "ct.nii")
    columns = {
        "patient_id": "ABCD",
        "dicom_patient_id": [read(data / "ct/clinical.csv")[0]["patient_id"]] * 4,
        "ct": [colon / "ct", "ct.nii", colon / "ct", colon / "ct"],
        "outline": [colon / "seg.dcm", *[colon / "mask.nii.gz"] * 3],
        "surgery_date": ["", "", "", "2031-01-01"],
    }
    extract(write(tmp_path / "m.csv", columns), tmp_path / "t.csv")
    *rows, late = read(tmp_path / "t.csv")
    expected = json.loads((colon / "expected.json").read_text())["k_mean"]
    for row in rows:
        assert row["extraction_problems"] == ""
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-4)
    assert "days before surgery" in late["extraction_problems"]


def test_a_draft_sorts_out_a_heap_of_files_and_a_nodes_folder(study, tmp_path):
    heap, node = tmp_path / "heap", tmp_path / "node"
    heap.mkdir()
    files = sorted((study / "images").glob("SYNTHETIC-10[12]/**/*.dcm"))
    with open_folder(node, create=True) as folder:
        for number, file in enumerate(files):
            shutil.copy(file, heap / f"{number};x")
            Inbox(folder).put(read_instance(shutil.copy(file, folder.incoming / "new.dcm")), "PACS")
        Inbox(folder).file_all(0)
    (heap / "broken.dcm").write_bytes(b"")
    ecorad_here("clinical", "import", study / "clinical.csv", "--data", node)
    ecorad_here("set-aside", read_instance(files[-1]).uid, "--data", node)

    assert (
        "broken.dcm"
        in ecorad_here("cohort", "draft", heap, "--out", tmp_path / "m/heap.csv").stderr
    )
    ecorad_here("cohort", "draft", node, "--out", tmp_path / "m/node.csv")
    for name in ("heap", "node"):
        extract(tmp_path / f"m/{name}.csv", tmp_path / f"{name}.csv", "--placements", 1)
    from_heap, from_node = read(tmp_path / "heap.csv"), read(tmp_path / "node.csv")
    assert all(row["k_sd_0"] for row in from_heap)
    assert all(from_node[0][name] == value for name, value in from_heap[0].items() if value)
    assert from_node[0]["t_stage"] == read(study / "clinical.csv")[0]["t_stage"]
    assert "An outline" in from_node[1]["extraction_problems"]
    assert (
        "already there"
        in ecorad_here("cohort", "draft", node, "--out", tmp_path / "m/node.csv", status=2).stderr
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_a_job_that_kills_its_process_costs_only_itself(workers):
    jobs = {number: partial(abs, -number) for number in range(8)}
    jobs |= {3: partial(signal.raise_signal, signal.SIGKILL), 6: partial(int, "x")}
    found = dict(run_here(jobs, workers))
    assert {x for x in found if isinstance(found[x], Crash)} == {3, 6}
    assert [found[x] for x in (0, 1, 2, 4, 5, 7)] == [0, 1, 2, 4, 5, 7]
