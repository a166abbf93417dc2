import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_io.errors import NotWantedError
from dicom_io.instances import read_instance
from ecorad_node import operations
from ecorad_node.analyze import analyze
from ecorad_node.service.peers import DropFolder
from ecorad_node.settings.routing import Rule
from nomogram import load_model
from tests.support.dicom import altered, numbers, texts
from tests.support.patients import clinical_row
from tests.support.stepped import on_both_databases
from tests.support.tools import ecorad, ecorad_here

RULES = """
send_to = { out = ["sr"] }

[[rules]]
name = "no scouts"
tags = { ImageType = "LOCALIZER" }
action = "discard"

[[rules]]
name = "stranger"
sender = "OLD*"
action = "refuse"

[[rules]]
name = "trial"
tags = { InstitutionName = "north *", Modality = ["CT", "SM"] }
unless = { StudyDescription = "*phantom*" }
model = "trial.json"
send_to = { other = ["json", "fhir"] }
"""


@pytest.fixture
def routed(stepped, tmp_path):
    content = json.loads(load_model().content) | {"name": "Trial"}
    (tmp_path / "trial.json").write_text(json.dumps(content))
    stepped.configure(RULES)
    return stepped


@pytest.mark.parametrize(
    ("conditions", "fits"),
    [
        ({}, True),
        ({"sender": "pacs"}, True),
        ({"sender": "PACS@10.1.*"}, True),
        ({"sender": "PACS@10.2.*"}, False),
        ({"sender": "PAC"}, False),
        ({"tags": {"Modality": "C?"}}, True),
        ({"tags": {"Modality": "[CM]T"}}, False),
        ({"tags": {"Modality": ".*"}}, False),
        ({"tags": {"(0008,0060)": ["MR", "CT"]}}, True),
        ({"tags": {"Modality": "CT", "PatientSex": "M"}}, False),
        ({"tags": {"ImageType": "AXIAL"}}, True),
        ({"tags": {"ImageType": "DERIVED\\*\\AXIAL"}}, True),
        ({"tags": {"Rows": 192}}, True),
        ({"tags": {"StationName": ""}}, True),
        ({"tags": {"StationName": "?*"}}, False),
        ({"unless": {"Modality": "CT"}}, False),
        ({"unless": {"Modality": "MR"}}, True),
    ],
)
def test_what_a_rule_fits(ct, conditions, fits):
    objections = Rule(name="x", **conditions).objections(
        read_instance(ct / "00.dcm"), "PACS@10.1.2.3"
    )
    assert any(objections) != fits


@given(st.text(st.characters(exclude_characters="*?@"), min_size=1), st.text(min_size=1))
def test_any_text_is_a_pattern_for_itself_alone(synthetic, pattern, more):
    rule, instance = Rule(name="x", sender=pattern), read_instance(synthetic / "ct/00.dcm")
    assert not any(rule.objections(instance, f"{pattern}@host"))
    assert any(rule.objections(instance, f"{pattern}{more}@host"))


def test_rules_choose_what_is_accepted_the_model_and_the_outputs(routed, patient, tmp_path):
    trial = patient(1, InstitutionName="North Hospital")
    routed.receive(*trial, *patient(2, InstitutionName="North H", StudyDescription="A PHANTOM"))
    routed.receive(*patient(3, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    with pytest.raises(NotWantedError, match="stranger"):
        routed.receive(*patient(4), sender="OLD_PACS")
    routed.stage(clinical_row(1), clinical_row(2))
    first, _ = routed.settle()

    assert [x.PatientID for x in routed.reports()] == ["SYNTHETIC-2"]
    assert len(list((tmp_path / "out").iterdir())) == 1
    names = {path.name for path in (tmp_path / "other").iterdir()}
    assert names == {f"{first.report_uid}.json", f"{first.report_uid}.fhir.json"}
    result = json.loads((tmp_path / "other" / f"{first.report_uid}.json").read_text())["result"]
    assert result["provenance"]["model"] == "Trial"
    (offline,) = analyze(trial, [], tmp_path / "results", routed.settings)
    assert offline.outcome.result.provenance.model == "Trial"


def test_a_series_that_is_no_input_does_not_route_the_case(routed, patient):
    routed.receive(*patient(1), *patient(2, "SYNTHETIC-1", InstitutionName="North H")[:-1])
    routed.settle()
    assert "Trial" not in str(texts(routed.reports()[0], "Provenance"))


def test_whoever_got_a_report_also_gets_its_replacement_and_its_withdrawal(stepped, patient):
    stepped.receive(*patient(1))
    (case,) = stepped.settle()
    stepped.configure('send_to = ["out"]\n[[rules]]\nname = "new way"\nsend_to = ["other"]')
    stepped.stage(clinical_row(1))
    stepped.settle()
    operations.withdraw(stepped.folder, "test", case.case, "Wrong outline")
    stepped.settle()
    assert [bool(numbers(each)) for each in stepped.reports()] == [True, True, False]
    assert len(list((stepped.scratch / "other").glob("*.dcm"))) == 2


@on_both_databases
def test_a_destination_that_returns_is_sent_what_has_replaced_its_reports(stepped, patient):
    stepped.receive(*patient(1))
    stepped.settle()
    stepped.configure('send_to = ["other"]')
    stepped.stage(clinical_row(1))
    stepped.receive(*patient(2))
    stepped.settle()
    stepped.configure('send_to = ["other", "out"]')
    stepped.settle()
    assert [each.PatientID for each in stepped.reports()] == ["SYNTHETIC-1"] * 2


def test_a_report_that_a_rule_kept_back_never_takes_the_default_way(stepped, patient):
    stepped.configure('send_to = ["out"]\n[[rules]]\nname = "private"\nsend_to = []')
    stepped.receive(*patient(1))
    (case,) = stepped.settle()
    stepped.configure('send_to = ["out"]')
    operations.withdraw(stepped.folder, "test", case.case, "Wrong outline")
    assert stepped.settle()[0].reports == 2
    assert stepped.reports() == []


def test_explain_says_what_would_happen_and_why(routed, ct, tmp_path):
    file = altered(ct / "00.dcm", tmp_path / "x.dcm", InstitutionName="North Hospital")
    command = "route", "--explain", file, "--config", routed.config, "--sender"
    assert ecorad(*command, "PACS").stdout.splitlines() == [
        f"{file}: a CT from PACS.",
        "  Rule 'no scouts' does not fit: "
        r"ImageType is 'DERIVED\\SECONDARY\\AXIAL', not 'LOCALIZER'.",
        "  Rule 'stranger' does not fit: the sender 'PACS' is not 'OLD*'.",
        "  Rule 'trial' fits.",
        "  It is accepted.",
        f"  Model: {tmp_path / 'trial.json'}.",
        "  other gets: fhir, json.",
    ]
    assert "refused: the rule 'stranger'" in ecorad(*command, "OLD1").stdout


@pytest.mark.parametrize(
    ("settings", "sop_class", "lines"),
    [
        ('rules = [{ name = "a", action = "discard" }]', None, ["acknowledged and discarded"]),
        ("", "1.2.840.10008.5.1.4.1.1.7", ["No rule fits", "is no input to any case"]),
        ('allowed_peers = ["OTHER@localhost"]', None, ["lacks this sender", "reports go nowhere"]),
        ('rules = [{ name = "a", sender = "OTHER" }]', None, ["fits an earlier rule"]),
    ],
)
def test_explain_says_when_a_file_would_come_to_nothing(ct, tmp_path, settings, sop_class, lines):
    (tmp_path / "node.toml").write_text(settings)
    changes = {"SOPClassUID": sop_class} if sop_class else {}
    file = altered(ct / "00.dcm", tmp_path / "x.dcm", **changes)
    options = "--explain", file, "--config", tmp_path / "node.toml", "--sender", "PACS"
    said = ecorad_here("route", *options).stdout
    assert [each for each in lines if each not in said] == []


def test_a_drop_folders_group_can_read_what_is_put_there(tmp_path):
    DropFolder(tmp_path).put("report.json", b"{}")
    assert (tmp_path / "report.json").stat().st_mode & 0o777 == 0o640
