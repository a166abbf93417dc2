"""The commands that act on a node's cases."""

import json

import pytest
from pydicom import dcmread
from typer.testing import CliRunner

from ecorad_node.cli import app
from ecorad_node.errors import NodeError
from tests.support.dicom import altered
from tests.support.patients import clinical_row

PATIENT = "SYNTHETIC-1"


@pytest.fixture
def command(stepped):
    def run(*arguments):
        words = [*arguments, "--data", str(stepped.folder.path)]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    return run


def test_a_hold_is_shown_resolved_and_brought_back(stepped, patient, command):
    *ct, outline = patient(1)
    stepped.receive(*ct, altered(outline, outline, PatientName="SYNTHETIC^OTHER"))
    stepped.stage(clinical_row(1))
    stepped.settle()
    shown, segment = command("resolve", PATIENT), f"{dcmread(outline).SOPInstanceUID}:1"
    assert "name differs" in shown and f"--segment {segment}" in shown
    for decision, state in (
        (["--same-patient", "--segment", segment], "reported"),
        (["--undo"], "held"),
    ):
        command("resolve", PATIENT, *decision)
        stepped.settle()
        assert [each["state"] for each in json.loads(command("cases", "--json"))] == [state]
    actions = {each["action"] for each in json.loads(command("audit", "--json"))}
    assert actions >= {"confirmed identity", "chose segment", "revoked rulings"}


def test_a_case_is_rescored_and_erased_and_a_doubtful_command_is_refused(stepped, patient, command):
    stepped.receive(*patient(1))
    stepped.settle()
    for arguments, cause in (
        (["rescore"], "either a patient's id or --all"),
        (["retry", PATIENT, "--all"], "either a patient's id or --all"),
        (["withdraw", PATIENT], "--reason"),
        (["resolve", PATIENT, "--segment", "first"], "a colon and a number"),
    ):
        with pytest.raises(NodeError, match=cause):
            command(*arguments)
    assert command("rescore", "--all") == "The node will score 1 case again.\n"
    assert "queued" in command("cases")
    command("erase", PATIENT)
    assert (command("cases"), stepped.stored()) == ("There are no cases.\n", [])
