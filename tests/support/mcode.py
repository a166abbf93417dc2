"""FHIR resources shaped as mCODE has them."""

SNOMED, LOINC, AJCC = "http://snomed.info/sct", "http://loinc.org", "http://cancerstaging.org"
MRN = "http://hospital.test/mrn"
CODES = {
    **{"cT": "399504009", "pT": "384625004", "T": "78873005"},
    **{"cN": "399534004", "pN": "371494008", "N": "277206009"},
    **{"cM": "399387003", "pM": "371497001"},
    **{"c": "399537006", "p": "399588009"},  # stage groups
}


def concept(system, code, display=None):
    return {
        "coding": [{"system": system, "code": code} | ({"display": display} if display else {})]
    }


def identifier(value, system=MRN, **more):
    return {"value": value, **({"system": system} if system else {}), **more}


def observation(code, value, day="2026-03-16", **changes):
    """A final one about the colon of patient 007. A change to None leaves an element out."""
    resource = {
        "resourceType": "Observation",
        "status": "final",
        "code": concept(SNOMED, CODES[code]) if isinstance(code, str) else code,
        "subject": {"identifier": identifier("007")},
        "bodySite": concept(SNOMED, "71854001"),
        "effectiveDateTime": day,
        "valueCodeableConcept": concept(AJCC, value) if isinstance(value, str) else value,
    }
    return {name: x for name, x in (resource | changes).items() if x is not None}


def bundle(*resources, kind="collection"):
    return {"resourceType": "Bundle", "type": kind, "entry": [{"resource": x} for x in resources]}


def whole_bundle(patient_id="007", cancer=None, **patient):
    """pT3 pN1b cM0, stage IIIB, in someone who was 64 at the resection and 65 a day later."""
    subject = {"subject": {"reference": "urn:uuid:5e1c0b6e-0000-4000-8000-000000000001"}}
    staged = subject | {"bodySite": None}
    members = [
        observation("pT", concept(SNOMED, "1229859000"), id="t", **staged),
        observation("pN", concept(SNOMED, "1229955005"), id="n", **staged),
        observation("cM", concept(SNOMED, "1229901006"), id="m", **staged),
    ]
    links = {
        "focus": [{"reference": "Condition/cancer"}],
        "hasMember": [{"reference": f"Observation/{each['id']}"} for each in members],
    }
    person = {"identifier": [identifier(patient_id)], "birthDate": "1961-03-17", **patient}
    cancer = cancer or concept(SNOMED, "93761005")
    surgery = {
        "code": concept(SNOMED, "359571009"),
        "performedDateTime": "2026-03-16T09:30:00+01:00",
    }
    found = bundle(
        {"resourceType": "Patient", **person},
        {"resourceType": "Condition", "id": "cancer", "code": cancer, **subject},
        {"resourceType": "Procedure", "status": "completed", **surgery, **subject},
        observation("p", concept(SNOMED, "1222805004"), id="group", **staged, **links),
        *members,
        kind="transaction",
    )
    for entry in found["entry"]:
        entry["request"] = {"method": "POST", "url": entry["resource"]["resourceType"]}
    found["entry"][0]["fullUrl"] = subject["subject"]["reference"]
    return found
