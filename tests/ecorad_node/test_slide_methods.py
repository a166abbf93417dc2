"""What an upgrade does to slides that version 0.4.0 measured, in the folder that it left.

Patient 1 is closed with a CD3 slide. Patient 2 has only a slide, which expired before a date of
surgery came. Patient 3 is closed with three slides, one of them unreadable, under the reference
`site.json` and the model `model.json`. Patient 4 is open. `slides/` holds them as they were sent.
"""

import json
from dataclasses import replace

import pytest
from pydicom import dcmread

import pathology
from ecorad_node import operations
from ecorad_node.cli.outcomes import export
from ecorad_node.measure import slides, views
from ecorad_node.models import by_term
from ecorad_node.result import Result
from ecorad_node.settings import load_settings
from ecorad_node.slides.summaries import read_summaries, write_summaries
from ecorad_node.store import outbox
from ecorad_node.store.folder import open_folder
from ecorad_node.work.child import keep_models
from nomogram import TableError
from nomogram.cohort import read_cohort
from pathology.reference import measuring_definition
from tests.support.cohorts import read
from tests.support.dicom import altered, new_uids, texts
from tests.support.patients import clinical_row
from tests.support.released import released
from tests.support.slides import marker_summary
from tests.support.stepped import SteppedNode

OLD = "slides-2-6e0368afe716-df1a25c3d622"


@pytest.fixture
def old(tmp_path):
    return released(3, tmp_path).parent


@pytest.fixture
def node(old, tmp_path, monkeypatch):
    """Today's counts are made up, which saves reading slides and sets them apart from the old."""
    squares = tuple(pathology.Square(i, 0, 500, 300, 20 * i) for i in range(9))
    counts = replace(marker_summary(pathology.Stain.CD3, 7, 9), squares=squares)
    monkeypatch.setattr(slides, "_summary", lambda *_: counts)
    for file in (old / "node/inbox").iterdir():
        file.unlink()
    with open_folder(old / "node") as folder:
        yield SteppedNode(folder, tmp_path)


def result(node, case):
    """Less the last digits, which depend on the order of a sum."""
    with node.folder.reading() as db:
        text = json.dumps(outbox.newest(db, case).result)
    return json.loads(text, parse_float=lambda x: round(float(x), 9))


def measured_as(found):
    return {each["stain"]: each["definitions"]["morisita"] for each in found["slides"]}


def restage(node, *cases):
    node.stage(*(clinical_row(each, t_stage="pT4b") for each in cases))
    return node.settle()


def test_a_closed_case_keeps_its_values_and_their_labels_through_a_corrected_stage(node):
    before = {case: result(node, case) for case in (1, 3)}
    cases = restage(node, 1, 3)
    for case, was in before.items():
        now = result(node, case)
        assert (now["slides"], now["notes"]) == (was["slides"], was["notes"])
        assert now["prediction"]["submodel"] == was["prediction"]["submodel"]
        assert now["provenance"] == was["provenance"] | {"software": now["provenance"]["software"]}
        assert now["clinical"] != was["clinical"]
        assert f"Slide features: {OLD}" in str(
            texts(dcmread(cases[case - 1].report_file), "Provenance")
        )
    assert before[1]["prediction"]["exploratory"] and result(node, 1)["prediction"]["exploratory"]
    assert before[3]["prediction"]["submodel"] == "clinical+tissue+morisita_cd3"
    assert before[1]["provenance"]["nuclei_network_sha256"] != pathology.network_checksum()
    (finding,) = Result.from_stored(result(node, 1)).slides
    assert len(views.slide_views(node.folder.features(1), finding)) == 1


def test_a_slide_that_expired_before_any_report_is_used_once_its_surgery_is_known(node):
    restage(node, 2)
    assert result(node, 2)["slides"][0]["morisita"] == result(node, 1)["slides"][0]["morisita"]
    assert measured_as(result(node, 2)) == {"cd3": OLD}


def test_a_case_that_closes_after_the_upgrade_keeps_its_values_until_its_slide_comes_again(
    node, old
):
    was = result(node, 4)
    assert node.let_pass(31)[3].closed
    restage(node, 4)
    assert result(node, 4)["slides"] == was["slides"]
    node.receive(old / "slides/4-cd3.dcm")
    node.settle()
    now = result(node, 4)
    assert measured_as(now) == {"cd3": measuring_definition()}
    assert now["provenance"]["nuclei_network_sha256"] == pathology.network_checksum()


def test_a_new_slide_is_not_pooled_with_old_values_and_takes_none_away(node, old, tmp_path):
    was, sent = result(node, 1), old / "slides/1-cd3.dcm"
    node.receive(altered(sent, tmp_path / "2.dcm", ContainerIdentifier="2", **new_uids()))
    assert "send them again" in node.settle()[0].detail[0]
    assert "cannot be pooled" in str(result(node, 1)["notes"])
    assert node.let_pass(31)[0].closed
    restage(node, 1)
    assert result(node, 1)["slides"] == was["slides"]

    node.receive(sent)
    assert node.settle()[0].detail == []
    (finding,) = result(node, 1)["slides"]
    assert (finding["slides"], finding["definitions"]) == (2, pathology.feature_definitions())


def test_a_model_gets_only_the_definition_that_it_was_trained_on(node, old, tmp_path):
    content = json.loads((old / "model.json").read_text())
    content["definitions"] = by_term(pathology.feature_definitions())
    (tmp_path / "new.json").write_text(json.dumps(content))
    was = result(node, 1)
    operations.rescore(node.folder, "test", 1, tmp_path / "new.json")
    detail = " ".join(node.settle()[0].detail)
    now = result(node, 1)
    assert (now["slides"], now["prediction"]["submodel"]) == (was["slides"], "clinical")
    for words in (OLD, measuring_definition(), "Send the slides again"):
        assert words in detail and words in str(now["notes"])
    node.receive(old / "slides/1-cd3.dcm")
    node.settle()
    assert result(node, 1)["prediction"]["submodel"] == "clinical+tissue+morisita_cd3"

    # The old model's index fits the old values. Its tissue signature needs the site's reference.
    operations.rescore(node.folder, "test", 1, old / "model.json")
    assert "model for today's slide features" in node.settle()[0].detail[0]
    assert "tissue" not in result(node, 1)["prediction"]["submodel"]


def test_a_closed_case_outlives_the_next_change_of_networks_too(node, monkeypatch):
    restage(node, 4)
    was = result(node, 4)
    assert measured_as(was) == {"cd3": measuring_definition()}
    node.let_pass(31)
    monkeypatch.setattr(pathology.reference, "network_checksum", lambda: "another")
    node.configure('send_to = ["out"]')
    node.stage(clinical_row(4))
    node.settle()
    now = result(node, 4)
    assert (now["slides"], now["provenance"]) == (was["slides"], was["provenance"])
    assert now["clinical"] != was["clinical"]


def test_an_export_holds_one_definition_in_a_table_and_loses_no_value(node, tmp_path, capsys):
    restage(node, 4)
    table = tmp_path / "export/cohort.csv"
    export(node.folder.path, table)
    apart = {read(x)[0]["patient_id"][-1]: x for x in table.parent.glob("cohort-slides-*.csv")}
    rows, said = {x["patient_id"][-1]: x for x in read(table)}, capsys.readouterr().err
    assert read_cohort([table]).measured.definitions["morisita_cd3"] == measuring_definition()
    assert [x for x in rows if rows[x]["tissue_cd3_density_centre"]] == ["4"]
    assert sorted(apart) == ["1", "3"]
    for case, path in apart.items():
        assert path.name in rows[case]["extraction_problems"] and path.name in said
        assert rows[case]["k_energy_2.5"] and not rows[case].get("morisita_cd3_voronoi")
        cohort = read_cohort([path])
        index = result(node, int(case))["slides"][0]["morisita"]["value"]
        assert cohort.terms["morisita_cd3"] == pytest.approx([index])
        assert cohort.measured.definitions["morisita_cd3"] == OLD
    with pytest.raises(TableError, match="features do not match"):
        read_cohort(list(apart.values()))


@pytest.mark.parametrize(
    ("setting", "step"),
    [('model = "model.json"', "train again"), ('slide_reference = "site.json"', "slide-reference")],
)
def test_a_node_does_not_start_with_an_old_model_or_reference(old, setting, step):
    (old / "node.toml").write_text(setting)
    refusal = keep_models(load_settings(old / "node.toml"), old / "node/models")
    assert OLD in refusal and measuring_definition() in refusal and step in refusal


def test_an_old_summary_fits_no_reference(tmp_path):
    write_summaries(path := tmp_path / "1.json", [], pathology.Detector.NETWORK)
    path.write_text(path.read_text().replace(measuring_definition(), OLD))
    with pytest.raises(ValueError, match=f"{OLD}.*Measure its slides again"):
        read_summaries(path)
