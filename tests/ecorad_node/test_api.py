import json
import logging
import re
import socket
import ssl
import time
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from ecorad_node.cli.access import tokens
from ecorad_node.clinical import read_clinical
from ecorad_node.errors import NodeError
from ecorad_node.store import records, schema
from ecorad_node.web import guard
from ecorad_node.web.records import Clinical
from ecorad_node.web.server import serve_http
from tests.support.archives import HOST
from tests.support.certificates import Authority
from tests.support.patients import write_small_patient
from tests.support.web import web_node

API = "/api/v1"
JSON = {"Content-Type": "application/json"}
STAGE = {"t_stage": "pT3", "n_stage": "pN1b", "age": 64, "surgery_date": "2026-03-16"}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(guard, "FAILURES_PER_MINUTE", 1000)
        with web_node(tmp_path_factory.mktemp("api")) as running:
            running.nobody.get("/health")  # the guard is built at the first request
            patch.undo()
            yield running


def scored(node, number, patient_id, issuer=""):
    """Send a small patient with a stage, and return the case's address."""
    node.receive(*write_small_patient(node.scratch / str(number), number, patient_id, issuer))
    node.clinician.put(f"{API}/records/{patient_id}", params={"issuer": issuer}, json=STAGE)
    (case,) = [x for x in node.settle() if (x.patient_id, x.issuer) == (patient_id, issuer)]
    return f"{API}/cases/{case.case}"


def operations(node):
    paths = node.viewer.get(f"{API}/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method, described in methods.items():
            yield method, re.sub(r"\{\w+\}", "999", path), described["operationId"]


def test_only_health_and_readiness_are_open(node):
    others = [("get", path, "") for path in (f"{API}/openapi.json", "/fhir/metadata", "/docs")]
    statuses = {
        path: node.nobody.request(x, path).status_code
        for x, path, _ in [*operations(node), *others]
    }
    assert {path for path, status in statuses.items() if status != 401} == {"/health", "/ready"}
    assert node.nobody.get("/metrics", headers={"Authorization": "Bearer x"}).status_code == 401
    assert node.viewer.get("/docs").status_code == 404
    assert node.viewer.post(f"{API}/records/1").headers["Allow"] == "GET, PUT, PATCH"


def test_health_and_readiness_follow_the_node(node, monkeypatch):
    assert node.nobody.get("/health").json()["status"] == "ok"
    assert node.nobody.get("/ready").json() == {"ready": True, "not_ready": []}
    monkeypatch.setattr(node, "healthy", False)
    monkeypatch.setattr(node, "not_ready", ["disk"])
    assert node.nobody.get("/health").status_code == 503
    answer = node.nobody.get("/ready")
    assert (answer.status_code, answer.json()["not_ready"]) == (503, ["disk"])


def test_each_role_can_do_just_what_it_should(node):
    everything = list(operations(node))

    def allowed(client):
        return {name for x, path, name in everything if client.request(x, path).status_code != 403}

    names, anyone = {name for *_, name in everything}, {"health", "readiness"}
    reading = {name for method, _, name in everything if method == "get"} - {"read_audit_trail"}
    assert allowed(node.monitor) == anyone | {"metrics"}
    assert allowed(node.sender) == anyone | {"store_instances", "store_instances_of_one_study"}
    assert allowed(node.viewer) == reading
    assert allowed(node.clinician) == names - {"read_audit_trail", "rescore", "erase"}
    assert allowed(node.administrator) == names
    refusals = {(x.actor, x.detail) for x in node.trail() if x.action == "was refused"}
    assert ("token viewer", "erase") in refusals


def test_a_token_is_shown_once_and_ends_when_revoked_or_expired(node):
    def command(*words):
        return CliRunner().invoke(tokens, [*words, "--data", str(node.folder.path)])

    def status(secret):
        return node.nobody.get(
            "/metrics", headers={"Authorization": f"Bearer {secret}"}
        ).status_code

    secret = command("add", "ward-3", "--role", "viewer", "--days", "30").stdout.strip()
    assert status(secret) == 200
    assert re.search(r"ward-3: viewer, expires \d{4}", command("list").stdout)
    stored = b"".join(path.read_bytes() for path in node.folder.path.glob("node.sqlite*"))
    assert b"ward-3" in stored
    assert secret.encode() not in stored + command("list", "--json").stdout.encode()
    for name in ("ward-3", "two words", "PACS@10.0.0.1"):
        assert isinstance(command("add", name, "--role", "viewer").exception, NodeError)
    command("revoke", "ward-3")
    assert status(secret) == 401
    assert status(node.add_token("brief", "viewer", days=1e-9)) == 401


def test_a_record_is_read_as_a_table_is(node, tmp_path):
    cells = {"t_stage": "PT4A", "n_stage": 1, "age": "64,5", "surgery_date": "16.03.2026"}
    cells |= {"site": "C20", "neoadjuvant": "no", "immune_score": "100%", "exclusion": "none"}
    row = {"patient_id": "007/1", "issuer": "Süd", **cells}
    (tmp_path / "table.csv").write_text(";".join(row) + "\n" + ";".join(map(str, row.values())))
    address = f"{API}/records/007/1?issuer=Süd"
    shown = node.clinician.put(address, json=cells).json()
    with node.folder.reading() as db:
        assert records.with_id(db, "007/1") == read_clinical(tmp_path / "table.csv")
    assert (shown["t_stage"], shown["age"], shown["site"]) == ("pT4a", 64.5, "rectum")
    assert (
        node.viewer.get(address).json() == shown == node.clinician.put(address, json=shown).json()
    )
    for other in ("007/1", "7/1?issuer=Süd", "007/1?issuer=Nord"):
        assert node.viewer.get(f"{API}/records/{other}").status_code == 404
        assert node.clinician.patch(f"{API}/records/{other}", json={"age": 50}).status_code == 404
    patched = node.clinician.patch(address, json={"n_stage": "pN2", "site": None}).json()
    assert patched == shown | {"n_stage": "pN2", "site": None}
    actions = [(x.actor, x.action) for x in node.trail(patient_id="007/1")]
    assert actions.count(("token clinician", "changed record")) == 2
    assert ("token viewer", "saw record") in actions


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"t_stage": "pT5"}', 422, "t_stage: 'pT5' is not a known T category"),
        ('{"surgery_date": "03/04/2026"}', 422, "day or the month first"),
        ('{"age": 640}', 422, "outside the range"),
        ('{"age": true}', 422, "body.age"),
        ('{"immune_score": 1}', 422, "look like grades"),
        ('{"metastasis": "M1"}', 422, "body.metastasis"),
        ('{"m_stage": "M1", "m_stage": "M0"}', 400, "same name twice"),
        ('{"age": NaN}', 400, "NaN"),
        ('{"exclusion": "\\u0000"}', 400, "null character"),
        ('{"exclusion": "\\ud800"}', 400, "not valid JSON"),
        ('{"age": ', 400, "not valid JSON"),
        pytest.param("[" * 33 + "]" * 33, 400, "nested more than 32", id="deep"),
        pytest.param("[" * 500_000, 400, "nested more than 32", id="deeper"),
        pytest.param(" " * (2**20 + 1), 413, "larger than 1 MiB", id="long"),
    ],
)
def test_a_bad_record_is_refused_with_its_cause(node, body, status, cause):
    answer = node.clinician.put(f"{API}/records/BAD", content=body, headers=JSON)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]
    assert node.viewer.get(f"{API}/records/BAD").status_code == 404


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)


@given(st.dictionaries(st.sampled_from(list(Clinical.model_fields)), VALUES | st.lists(VALUES)))
def test_any_record_is_refused_or_read_back(node, body):
    answer = node.clinician.put(f"{API}/records/ANY", content=json.dumps(body), headers=JSON)
    assert answer.status_code in (200, 400, 422)
    assert answer.is_error or node.viewer.get(f"{API}/records/ANY").json() == answer.json()


def test_a_long_body_is_refused_before_it_has_come(node):
    for secret, status in (("unknown", 401), (node.secrets["clinician"], 413)):
        with closing(HTTPConnection(HOST, node.port, timeout=10)) as connection:
            headers = {"Authorization": f"Bearer {secret}", "Content-Length": 10**12, **JSON}
            connection.request("PUT", f"{API}/records/LONG", headers=headers)
            assert connection.getresponse().status == status
    unannounced = (b" " * 2**16 for _ in range(20))
    assert node.clinician.put(f"{API}/records/LONG", content=unannounced).status_code == 413


def test_a_body_that_stalls_is_given_up(node, monkeypatch):
    monkeypatch.setattr(guard, "SILENCE_S", 0.05)
    with closing(HTTPConnection(HOST, node.port, timeout=10)) as connection:
        headers = {"Authorization": f"Bearer {node.secrets['clinician']}", "Content-Length": 9}
        connection.request("PUT", f"{API}/records/SLOW", headers=headers)
        assert connection.getresponse().status == 408


def test_rates_are_limited_for_each_token_and_for_failures(tmp_path):
    with web_node(tmp_path, "requests_per_minute = 3") as node:
        assert [node.viewer.get("/metrics").status_code for _ in range(4)] == [200] * 3 + [429]
        assert 0 < int(node.viewer.get("/metrics").headers["Retry-After"]) <= 61
        elsewhere = [{"X-Forwarded-For": f"127.0.0.{x}"} for x in range(2, 13)]
        statuses = [node.nobody.get("/metrics", headers=x).status_code for x in elsewhere]
        assert statuses == [401] * 10 + [429]
        assert node.monitor.get("/metrics").status_code == 200
        assert node.nobody.get("/health").status_code == 200


def test_an_allowance_is_renewed(monkeypatch):
    allowance = guard.Allowance(1)
    allowance.take("a", "")
    later = time.monotonic() + 61
    monkeypatch.setattr(guard.time, "monotonic", lambda: later)
    allowance.take("a", "")
    with pytest.raises(guard.HTTPException):
        allowance.take("a", "")


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_case_from_its_stage_to_its_erasure(database, request, tmp_path):
    url = request.getfixturevalue(database).new_database() if database == "postgresql" else None
    with web_node(tmp_path, url=url) as node:
        case, namesake = scored(node, 1, "007", "NORTH"), scored(node, 2, "007", "SOUTH")

        def state():
            node.settle()
            shown = node.viewer.get(case).json()
            return shown["state"], shown["reports"]

        assert state() == ("reported", 1)
        (report,) = node.viewer.get(f"{case}/reports").json()
        assert report["result"]["clinical"]["issuer"] == "NORTH"
        sent = (tmp_path / "out" / f"{report['uid']}.dcm").read_bytes()
        assert node.viewer.get(f"{case}/reports/{report['uid']}").content == sent
        assert node.viewer.get(f"{namesake}/reports/{report['uid']}").status_code == 404

        first = node.viewer.get(f"{API}/cases?limit=1").json()
        second = node.viewer.get(f"{API}/cases?state=reported&before={first['before']}").json()
        assert [x["issuer"] for x in first["cases"] + second["cases"]] == ["SOUTH", "NORTH"]
        assert second["before"] is None

        outcome = f"{API}/outcomes/007?issuer=NORTH"
        node.clinician.put(outcome, json={"os_months": "31,5", "os_event": "dead"})
        assert node.viewer.get(outcome).json() == {"os_months": 31.5, "os_event": True}
        assert node.administrator.post(f"{case}/rescore").status_code == 202
        assert state() == ("reported", 1)

        assert node.clinician.put(f"{case}/withdrawal", json={"reason": " "}).status_code == 422
        node.clinician.put(f"{case}/withdrawal", json={"reason": "Wrong patient"})
        assert state() == ("withdrawn", 2)
        assert node.viewer.get(f"{case}/reports").json()[-1]["result"] is None
        node.clinician.delete(f"{case}/withdrawal")
        assert state() == ("reported", 3)
        aside = f"{API}/set-aside/{report['result']['ct']['outline']['uid']}"
        assert node.clinician.put(aside).json() == {"count": 1}
        assert state() == ("waiting", 4)
        node.clinician.delete(aside)
        with node.folder.transaction() as db:
            db.execute(schema.jobs.update().values(due_at=None, failure="it crashed"))
        assert state() == ("failed", 4)
        assert 'ecorad_jobs_failed{lane="report"} 1.0' in node.monitor.get("/metrics").text
        assert node.clinician.post(f"{case}/retry").json() == {"count": 1}
        assert state() == ("reported", 5)

        trail = node.administrator.get(f"{API}/audit?case={case.split('/')[-1]}").json()["entries"]
        assert {(x["actor"], x["action"]) for x in trail} >= {
            ("token viewer", "saw case"),
            ("token viewer", "saw reports"),
            ("token viewer", "downloaded report"),
            ("token clinician", "withdrew"),
            ("token administrator", "rescored"),
        }
        assert node.administrator.delete(f"{API}/patients/007").status_code == 409
        assert node.administrator.delete(f"{API}/patients/007?issuer=NORTH").status_code == 204
        gone = (case, f"{case}/reports", outcome, f"{API}/records/007?issuer=NORTH")
        assert {node.viewer.get(each).status_code for each in gone} == {404}
        assert [(x.issuer, x.state) for x in node.settle()] == [("SOUTH", "reported")]


def test_metrics_and_the_log_name_no_patient(node, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "uvicorn")
    scored(node, 3, "PRIVATE-1", "PRIVATE-2")
    node.clinician.patch(f"{API}/records/PRIVATE-1?issuer=PRIVATE-2", json={"t_stage": "pT1"})
    node.work()
    text = node.monitor.get("/metrics").text
    samples = (x for family in text_string_to_metric_families(text) for x in family.samples)
    values = {(x.name, *x.labels.values()): x.value for x in samples}
    assert values["ecorad_cases", "reported"] == 1
    assert values["ecorad_queue_length", "out"] == len(["sr", "fhir", "json"])
    assert 0 < values["ecorad_queue_oldest_seconds", "out"] < 60
    assert values["ecorad_instances_received_total", "ct"] >= 5
    assert values["ecorad_disk_free_bytes",] > 0

    def broken(_, patient_id):
        raise KeyError(patient_id)

    monkeypatch.setattr(records, "with_id", broken)
    failed = node.viewer.get(f"{API}/records/PRIVATE-1")
    node.nobody.get(f"{API}/cases?patient_id=PRIVATE-1")
    assert failed.status_code == 500
    assert "KeyError" in caplog.text
    assert "PRIVATE" not in text + caplog.text + failed.text + str([x.detail for x in node.trail()])


def test_tls_and_a_port_in_use(tmp_path):
    issued = Authority(tmp_path / "tls").issue("node")
    lines = [f'tls.{name} = "{path}"' for name, path in vars(issued).items()]
    with web_node(tmp_path, "\n".join(["console_tls = true", *lines])) as node:
        assert node.monitor.get("/metrics").headers["Cache-Control"] == "no-store"
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://{HOST}:{node.port}/health", trust_env=False)
        with socket.create_connection((HOST, node.port)) as plain, pytest.raises(ssl.SSLError):
            ssl.create_default_context().wrap_socket(plain, server_hostname=HOST)
        again = serve_http(node.folder, node.settings, node.intake.keep, bool, list)
        with pytest.raises(OSError, match="in use"), again:
            pass
