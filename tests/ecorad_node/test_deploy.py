"""What can be checked of deploy/ without a container engine. docs/deploy.md has the rest."""

import json
import os
import shlex
import shutil
import ssl
from pathlib import Path

import yaml
from pydicom import dcmread
from typer.main import get_command

from dicom_io.network.listener import listen
from dicom_io.network.sender import send
from ecorad_node.cli import app
from ecorad_node.settings import load_settings
from tests.support.archives import HOST, free_port, orthanc
from tests.support.patients import clinical_row
from tests.support.tools import run, tool, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())


def container(name):
    deployment = next(yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text()))
    return deployment["spec"]["template"]["spec"]["containers"][0]


def test_every_command_line_is_one_that_ecorad_takes():
    lines = [COMPOSE["services"]["worker"]["command"], container("worker")["args"]]
    lines.append(json.loads((DEPLOY / "Dockerfile").read_text().rpartition("\nCMD ")[2]))
    for unit in DEPLOY.glob("*.service"):
        lines.append(shlex.split(unit.read_text().partition("ExecStart=")[2].splitlines()[0])[1:])
    commands = get_command(app).commands
    for name, *arguments in lines:
        assert commands[name].make_context(name, arguments).params["data"]
    assert len(lines) == 5


def test_the_settings_fit_their_containers():
    assert load_settings(DEPLOY / "node.toml").destinations
    settings, node = load_settings(DEPLOY / "kubernetes/node.toml"), container("node")
    assert [x["containerPort"] for x in node["ports"]] == [settings.port, settings.console_port]
    assert str(settings.tls.key.parent) in [x["mountPath"] for x in node["volumeMounts"]]

    settings = load_settings(DEPLOY / "compose/node.toml")
    pacs = json.loads((DEPLOY / "orthanc/orthanc.json").read_text())
    modality, archive = pacs["DicomModalities"]["ecorad"], settings.remote("orthanc").dicom
    assert (modality["AET"], modality["Port"]) == (settings.ae_title, settings.port)
    assert archive.ae_title == pacs["DicomAet"]
    assert {modality["Host"], archive.host} <= COMPOSE["services"].keys()
    secrets = {settings.tls.key.name, settings.tls.certificate.name}
    assert secrets <= set(COMPOSE["services"]["node"]["secrets"])


def test_the_secrets_are_random_private_and_kept(tmp_path):
    def made(name):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        run(shutil.copy(DEPLOY / "compose/make-secrets.sh", folder))
        return {x: (folder / y["file"]).read_text() for x, y in COMPOSE["secrets"].items()}

    tool("openssl")
    first, other = made("a"), made("b")
    assert made("a") == first
    assert all(first[name] != other[name] for name in first)
    secrets = tmp_path / "a/secrets"
    assert not any(path.stat().st_mode & 0o007 for path in (secrets, *secrets.iterdir()))
    assert json.loads(first["orthanc_users"])["RegisteredUsers"]["admin"]
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
        secrets / "node.crt", secrets / "node.key"
    )
    assert (tmp_path / "a/.env").read_text() == f"SECRETS_GROUP={os.getgid()}\n"


def test_orthanc_routes_inputs_resends_them_and_returns_no_report(stepped, patient, tmp_path):
    *slices, outline = patient(1)
    port, received = free_port(), []

    def keep(instance, caller):
        received.append(instance.uid)
        stepped.intake.keep(instance, caller)

    options = {
        "LuaScripts": [DEPLOY / "orthanc/route-to-ecorad.lua"],
        "DicomModalities": {"ecorad": ["ECORAD", HOST, port]},
        "StableAge": 1,
    }
    with orthanc(tmp_path / "pacs", **options) as pacs:

        def states():
            return [job["State"] for job in pacs.call("GET", "/jobs?expand")]

        pacs.load(*slices)
        wait_for(lambda: "Failure" in states())  # the node is not there yet
        stepped.configure(f'send_to = ["{pacs.peer}"]')
        with listen((HOST, port), "ECORAD", (), stepped.folder.incoming, keep):
            pacs.load(outline)
            wait_for(lambda: len(received) == 6)
            stepped.stage(clinical_row(1))
            (case,) = stepped.settle()
            assert case.report_uid in pacs.uids()
            pacs.load(Path(case.report_file))  # by another way, too
            send(patient(2)[0], pacs.peer, "ECORAD")
            last = patient(3)[0]  # the script sees its series after all the others
            pacs.load(last)
            wait_for(lambda: len(received) >= 7 and set(states()) == {"Success"})
    assert sorted(received) == sorted(dcmread(x).SOPInstanceUID for x in (*slices, outline, last))
