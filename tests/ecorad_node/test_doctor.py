import json
import shutil
import socket
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from typer import Exit

from dicom_io import pixels
from ecorad_node.cli.doctor import doctor
from ecorad_node.doctor import check_site, install
from ecorad_node.store import backup, tokens
from ecorad_node.store.folder import INCOMPLETE, NODE_LOCK, open_folder
from ecorad_node.web.roles import Role
from tests.support.archives import HOST, free_port, storescp
from tests.support.certificates import Authority
from tests.support.dicom import altered
from tests.support.tools import run, tool


@pytest.fixture
def examined(tmp_path):
    """Gives each check's last finding, for the folder `node` with these settings."""

    def examine(settings=""):
        config = tmp_path / "doctor.toml"
        config.write_text(f"port = {free_port()}\nconsole_port = {free_port()}\n{settings}")
        findings = list(check_site(tmp_path / "node", config))
        assert all(bool(each.fix) == (each.verdict != "ok") for each in findings)
        return {each.check: each for each in findings}

    return examine


def problems(findings):
    return {name: each.detail for name, each in findings.items() if each.verdict == "problem"}


def test_the_install_is_sound_until_a_codec_goes_wrong(capsys, monkeypatch):
    with pytest.raises(Exit) as ended:
        doctor(as_json=True)
    assert (ended.value.exit_code, json.loads(capsys.readouterr().out)["sound"]) == (0, True)
    monkeypatch.setattr(pixels, "frame_pixels", lambda *_: np.zeros((64, 64)))
    with pytest.raises(Exit) as ended:
        doctor()
    printed = capsys.readouterr().out
    assert ended.value.exit_code == 1
    assert "problem CT codecs: JPEG Lossless" in printed
    assert f"Fix: {install.REINSTALL}" in printed


def test_each_peer_is_called(examined, tmp_path):
    with storescp(tmp_path / "archive") as archive:
        found = examined(f"""send_to = ["{archive}", "dead", "web", "share"]
            peers.dead.dicom = "PACS@{HOST}:{free_port()}"
            peers.web.fhir = "http://{HOST}:{free_port()}"
            peers.web.authorization.file = "absent"
            peers.share.folder = "unmounted"
        """)
    assert problems(found).keys() == {"peer dead", "peer web", "peer share"}
    assert found[f"peer {archive}"].verdict == "ok"
    assert "absent: No such file" in found["peer web"].detail
    assert not (tmp_path / "node").exists()


def test_an_archive_must_offer_what_it_is_to_be_used_for(examined, tmp_path):
    with storescp(tmp_path / "archive") as archive:
        peer = f'peers.pacs.dicom = "{archive}"'
        for use, lacking in (
            ('send_to = ["pacs"]\npeers.pacs.commit = true', "Storage Commitment"),
            ('fetch_from = ["pacs"]', "FIND"),
        ):
            assert lacking in problems(examined(f"{peer}\n{use}"))["peer pacs"]


def test_a_port_in_use_is_a_problem_unless_the_node_is_running(stepped):
    with socket.create_server((HOST, 0)) as other:
        stepped.configure(f"port = {other.getsockname()[1]}\nconsole_port = {free_port()}")

        def found():
            return problems({x.check: x for x in check_site(stepped.folder.path, stepped.config)})

        assert "in use" in found()["DICOM port"]
        with stepped.folder.lock(NODE_LOCK):
            assert not found()
            (stepped.folder.path / INCOMPLETE).touch()
            assert "did not finish" in found()["data folder"]


def test_settings_and_models(examined):
    assert "quiet: there is no such setting" in problems(examined("quiet = 1"))["settings"]
    assert "absent.json" in problems(examined('model = "absent.json"'))["models"]


def test_without_a_file_the_nodes_last_settings_are_checked(stepped):
    stepped.configure(f'send_to = ["other"]\nport = {free_port()}\nconsole_port = {free_port()}')
    (stepped.scratch / "other").rmdir()
    found = {each.check: each for each in check_site(stepped.folder.path, None)}
    assert problems(found).keys() == {"peer other"}


def test_the_data_folder(examined, tmp_path, monkeypatch):
    data = tmp_path / "node"
    with open_folder(data, create=True):
        assert not problems(examined())
    with monkeypatch.context() as patch:
        full = shutil.disk_usage(data)._replace(free=9)
        patch.setattr(shutil, "disk_usage", lambda _: full)
        assert "refuses images" in problems(examined())["disk"]
    data.chmod(0o755)
    assert examined()["file modes"].fix == f"chmod o-rwx {data}"
    for version, verdict in ((1, "warning"), (99, "problem")):
        with closing(sqlite3.connect(data / "node.sqlite", isolation_level=None)) as db:
            db.execute(f"UPDATE data_format SET version = {version}")
            assert examined()["database"].verdict == verdict
            assert db.execute("SELECT version FROM data_format").fetchall() == [(version,)]
    (data / "node.sqlite").write_bytes(b"not a database" * 100)
    assert "not a database" in problems(examined())["database"]


def test_what_waits_for_a_person_is_a_warning(examined, stepped, patient, monkeypatch):
    *ct, outline = patient(2)
    stepped.receive(*patient(1), *ct, altered(outline, outline, PatientSex="M"))
    stepped.work()
    with stepped.folder.transaction() as db:
        tokens.add(db, "test", "lasting", Role.VIEWER)
        tokens.add(db, "test", "monthly", Role.VIEWER, days=30)
    (stepped.folder.path / backup.COPY).touch()
    found = examined()
    assert (found["cases"].detail, found["restore"].verdict) == ("1 held.", "warning")
    assert not {"reports", "tokens"} & found.keys()
    later = time.time() + 20 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    found = examined()
    assert "wait for out, one for 480 hours" in found["reports"].detail
    assert found["tokens"].detail == "monthly expires soon."


def test_what_else_the_settings_name(examined, stepped, tmp_path, monkeypatch):
    assert "is not a folder" in problems(examined('watch = "absent"'))["watched folder"]
    database = f'database = "postgresql://{HOST}:{free_port()}/ecorad"'
    assert "has an SQLite" in problems(examined(database))["database"]
    assert not problems(examined(f'allowed_peers = ["PACS@{HOST}"]'))
    (passwords := tmp_path / "pgpass").touch()
    passwords.chmod(0o640)
    monkeypatch.setenv("PGPASSFILE", str(passwords))
    assert str(passwords) in examined()["file modes"].fix


def test_a_folder_that_cannot_be_made(examined, tmp_path):
    (tmp_path / "node").touch()
    assert problems(examined()).keys() >= {"data folder"}


def test_postgresql(examined, postgresql, tmp_path, monkeypatch):
    url = postgresql.new_database()
    assert "still empty" in examined(f'database = "{url}"')["database"].detail
    with open_folder(tmp_path / "node", create=True, url=url):
        assert examined()["database"].detail.startswith("PostgreSQL")
    monkeypatch.setenv("PGPASSWORD", "wrong")
    assert "password authentication failed" in problems(examined(f'database = "{url}"'))["database"]


def test_certificates(examined, tmp_path):
    authority = Authority(tmp_path / "tls")
    ours = authority.issue("node")

    def with_tls(certificate=ours.certificate, key=ours.key):
        return examined(f'tls = {{ certificate = "{certificate}", key = "{key}" }}')

    found = with_tls()["certificates"]
    assert (found.verdict, found.detail) == ("warning", "The node's own expires in 2 days.")
    assert "its own unencrypted key" in problems(with_tls(key=authority.key))["certificates"]
    expired = tmp_path / "expired.crt"
    run(
        tool("openssl"),
        "x509",
        "-in",
        ours.certificate,
        "-key",
        ours.key,
        "-days",
        0,
        "-out",
        expired,
    )
    assert "expired" in problems(with_tls(expired))["certificates"].split(": ")[-1]
    ours.key.chmod(0o644)
    assert problems(with_tls()).keys() == {"file modes"}
