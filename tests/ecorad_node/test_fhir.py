import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.capabilitystatement import CapabilityStatement
from fhir.resources.R4B.operationoutcome import OperationOutcome
from fhir.resources.R4B.riskassessment import RiskAssessment
from pydicom import dcmread

from dicom_io.network.archive import NotStoredError, SendError
from ecorad_node.fhir.client import FhirServer
from ecorad_node.fhir.risk import risk_assessment
from ecorad_node.report.chain import next_report
from ecorad_node.settings import Settings
from ecorad_node.store import schema
from tests.support.archives import HOST, free_port
from tests.support.dicom import instances, numbers
from tests.support.mcode import MRN, bundle, identifier, observation, whole_bundle
from tests.support.patients import clinical_row
from tests.support.web import web_node

SOUTH = "http://south.test/mrn"
ISSUERS = f'fhir_issuers = {{ "{MRN}" = "NORTH", "{SOUTH}" = "SOUTH" }}'


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with web_node(tmp_path_factory.mktemp("fhir"), ISSUERS) as running:
        yield running


def post(node, resource, address=None):
    headers = {"Content-Type": "application/fhir+json; charset=utf-8"}
    address = address or f"/fhir/{resource['resourceType']}"
    answer = node.sender.post(address, content=json.dumps(resource), headers=headers)
    assert answer.headers["Content-Type"] == "application/fhir+json"
    return answer


def about(patient_id, system=MRN):
    return {"subject": {"identifier": identifier(patient_id, system)}}


def record(node, patient_id, issuer):
    answer = node.viewer.get(f"/api/v1/records/{patient_id}", params={"issuer": issuer})
    return answer.json() if answer.is_success else None


def issues(answer):
    return [(x.code, x.diagnostics) for x in OperationOutcome.model_validate(answer.json()).issue]


def search(node, token):
    return node.viewer.get("/fhir/RiskAssessment", params={"patient:identifier": token})


def test_a_stage_comes_in_and_its_risk_goes_out(node, patient):
    node.receive(*patient(1, "007", "NORTH"), *patient(2, "007", "SOUTH"))
    answer = Bundle.model_validate(post(node, whole_bundle(), "/fhir").json())
    assert (answer.type, len(answer.entry)) == ("transaction-response", 7)
    north, _ = node.settle()

    def current(system=MRN):
        found = search(node, f"{system}|007").json()
        assert Bundle.model_validate(found).total == 1
        resource = found["entry"][0]["resource"]
        assert node.viewer.get(found["entry"][0]["fullUrl"]).json() == resource
        assert resource["subject"]["identifier"] == identifier("007", system)
        assert "research use only" in resource["note"][0]["text"]
        return resource

    first = current()
    sent = json.loads((node.scratch / "out" / f"{north.report_uid}.fhir.json").read_bytes())
    assert (first, first["status"]) == (sent, "final")
    assert (current(SOUTH)["status"], current(SOUTH).get("prediction")) == ("preliminary", None)
    assert issues(search(node, "007"))[0][0] == "multiple-matches"
    assert search(node, f"{MRN}|7").json()["total"] == search(node, "|007").json()["total"] == 0

    corrected = observation("pT", "pT4b", id="t", status="corrected")
    assert node.sender.put("/fhir/Observation/t", json=corrected).status_code == 200
    node.settle()
    second = current()
    assert (second["id"], second["status"]) == (first["id"], "amended")
    assert (
        second["prediction"][0]["probabilityDecimal"] < first["prediction"][0]["probabilityDecimal"]
    )
    post(node, whole_bundle())
    assert node.settle()[0].reports == 2

    node.clinician.put(f"/api/v1/cases/{north.case}/withdrawal", json={"reason": "Wrong CT"})
    node.settle()
    third = current()
    assert (third["id"], third["status"]) == (first["id"], "entered-in-error")
    assert "prediction" not in third
    assert "%" not in json.dumps(third)
    assert "saw risk assessment" in [x.action for x in node.trail(case_id=north.case)]
    node.administrator.delete("/api/v1/patients/007?issuer=NORTH")
    assert node.viewer.get(f"/fhir/RiskAssessment/{first['id']}").status_code == 404
    assert "007" not in [x.patient_id for x in node.rows(schema.stagings)]


def test_an_estimate_amends_only_an_earlier_estimate(node, patient):
    def status():
        case = node.settle()[-1]
        sent = json.loads((node.scratch / "out" / f"{case.report_uid}.fhir.json").read_bytes())
        assert node.viewer.get(f"/fhir/RiskAssessment/{sent['id']}").json() == sent
        return sent["status"]

    node.receive(*patient(1))
    found = [status()]
    for stage in ("pT2", "pTX", "pT3"):
        node.stage(clinical_row(1, t_stage=stage))
        found.append(status())
    assert found == ["preliminary", "final", "preliminary", "amended"]


def test_the_numbers_are_those_of_the_structured_report(synthetic, run_case):
    outcome = run_case(synthetic)
    report = next_report(outcome, instances(synthetic), None, Settings())
    shown = numbers(dcmread(io.BytesIO(report.content)))
    arguments = "2.25.1", "<b>7", "St Mary", report.uid, 1.8e9, json.loads(outcome.result.to_json())
    content = risk_assessment(*arguments, [])
    assert content == risk_assessment(*arguments, [])
    *survival, group = json.loads(content)["prediction"]
    assert len(survival) == 4
    assert all(x["probabilityDecimal"] == shown[x["outcome"]["text"]] for x in survival)
    assert f"{shown['Lower 95% confidence limit']}%" in survival[0]["rationale"]
    assert group["qualitativeRisk"]["text"].lower() == outcome.result.prediction.risk_group
    subject = RiskAssessment.model_validate_json(content).subject.identifier
    assert (subject.value, subject.system, subject.assigner.display) == ("<b>7", None, "St Mary")


def test_a_segments_label_stays_text_in_a_note(synthetic, run_case):
    result = json.loads(run_case(synthetic).result.to_json())
    result["ct"]["segment_label"] = "![a](b) <i>"
    notes = json.loads(risk_assessment("2.25.1", "7", "", "2.25.1", 0, result, []))["note"]
    assert any(r"(!\[a](b) \<i>)" in each["text"] for each in notes)


def test_a_refused_bundle_stores_nothing(node):
    post(node, observation("pT", "pT3", **about("HELD")))
    before = node.rows(schema.records), node.rows(schema.stagings)
    good = observation("pT", "pT2", **about("NEW"))
    for bad, status, code in (
        (observation("pT", "pT4", **about("HELD")), 409, "conflict"),
        (observation("pT", "pT9", **about("HELD")), 422, "code-invalid"),
        (observation("pT", "pT3", issued="yesterday"), 400, "structure"),
    ):
        answer = post(node, bundle(good, bad))
        assert (answer.status_code, issues(answer)[0][0]) == (status, code)
    assert (node.rows(schema.records), node.rows(schema.stagings)) == before


def test_namesakes_never_share_a_stage(node):
    post(node, observation("pT", "pT1", **about("TWIN")))
    post(node, observation("pN", "pN0", **about("TWIN", None)))  # there is only one so far
    post(node, observation("pT", "pT4", **about("TWIN", SOUTH)))
    assert issues(post(node, observation("pN", "pN2", **about("TWIN", None))))[0][0] == (
        "multiple-matches"
    )
    found = [record(node, "TWIN", issuer) for issuer in ("NORTH", "SOUTH")]
    assert [(x["t_stage"], x["n_stage"]) for x in found] == [("pT1", "pN0"), ("pT4", None)]


def test_a_record_with_no_issuer_keeps_its_exclusion(node):
    node.clinician.put("/api/v1/records/LONE", json={"age": 41, "exclusion": "Lynch syndrome"})
    post(node, observation("pT", "pT2", **about("LONE")))
    post(node, observation("pT", "pT3", **about("LONE", SOUTH)))
    found = [record(node, "LONE", issuer) for issuer in ("NORTH", "SOUTH")]
    assert [(x["t_stage"], x["exclusion"]) for x in found] == [
        ("pT2", "Lynch syndrome"),
        ("pT3", None),
    ]


def test_the_sender_hears_what_was_not_used(node):
    post(node, observation("pT", "pT3", **about("TOLD")))
    retracted = {"status": "entered-in-error", "id": "x", "bodySite": None}
    for resource, expected in (
        (observation("cT", "cT1", **about("TOLD")), "cT1 is not used"),
        (observation("pT", "pT1", status="preliminary", **about("TOLD")), "preliminary"),
        (observation("pN", None, **retracted, **about("TOLD")), "fits no observation"),
        (observation("pN", None, **retracted, **about("STRANGER")), "does not know"),
    ):
        assert expected in str(issues(post(node, resource)))
    assert record(node, "TOLD", "NORTH")["t_stage"] == "pT3"
    assert record(node, "STRANGER", "NORTH") is None


def test_every_error_is_an_operation_outcome(node):
    for answer, status in (
        (node.nobody.get("/fhir/metadata"), 401),
        (node.viewer.post("/fhir/Observation", json=observation("pT", "pT3")), 403),
        (node.sender.get("/fhir/RiskAssessment/1"), 403),
        (node.viewer.get("/fhir/Patient/1"), 404),
        (node.viewer.get("/fhir/RiskAssessment"), 400),
        (node.viewer.get("/fhir/RiskAssessment?patient:identifier=7&status=final"), 400),
        (node.sender.post("/fhir/Observation"), 400),
        (node.sender.put("/fhir/Observation/a", json=observation("pT", "pT3", id="b")), 400),
        (node.sender.post("/fhir", content="<Bundle/>", headers={"Content-Type": "text/xml"}), 415),
    ):
        assert (answer.status_code, len(issues(answer))) == (status, 1)


def test_the_capability_statement_is_valid_and_answers_an_echo(node):
    statement = CapabilityStatement.model_validate(node.monitor.get("/fhir/metadata").json())
    assert statement.fhirVersion == "4.0.1"
    FhirServer(f"{node.url}/fhir", f"Bearer {node.secrets['monitor']}", None).echo()
    with pytest.raises(SendError, match="401; check the credentials"):
        FhirServer(f"{node.url}/fhir", "Bearer SECRET", None).echo()


@contextmanager
def server(answers):
    """Yields its address and what it has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            content = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, self.headers["Authorization"], content))
            status, body = answers.pop(0)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer((HOST, 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{HOST}:{running.server_port}/r4", received
        finally:
            running.shutdown()


def test_a_delivery_counts_only_when_the_server_has_stored_it():
    resource = risk_assessment("2.25.1", "PRIVATE", "", "2.25.2", 0, None, [])
    failures = [(422, b'{"issue": "PRIVATE"}'), (500, b"PRIVATE"), (307, b""), (200, b"<html>")]
    refusal = b'{"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}'
    failures += [(200, b'{"error": "log in"}'), (200, refusal)]
    with server([(201, b""), (200, resource), *failures]) as (url, received):
        client = FhirServer(url, "Bearer SECRET", None)
        client.put(resource)
        client.put(resource)
        for status, body in failures:
            with pytest.raises(SendError) as failure:
                client.put(resource)
            assert isinstance(failure.value, NotStoredError) == (status == 422 or body == refusal)
            assert not {"PRIVATE", "SECRET"} & set(str(failure.value).replace('"', " ").split())
    assert received == [("/r4/RiskAssessment/2.25.1", "Bearer SECRET", resource)] * 8
    with pytest.raises(SendError, match="cannot be reached"):
        FhirServer(f"http://{HOST}:{free_port()}", None, None).put(resource)
