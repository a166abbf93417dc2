import copy
import json
from contextlib import suppress
from datetime import date
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ecorad_node.fhir import codes
from ecorad_node.fhir.errors import ConflictError, FhirError
from ecorad_node.fhir.history import category
from ecorad_node.fhir.merge import merge
from ecorad_node.fhir.messages import read_message
from ecorad_node.fhir.patients import identifier_for
from nomogram import Record, population
from tests.support.mcode import (
    AJCC,
    CODES,
    LOINC,
    MRN,
    SNOMED,
    bundle,
    concept,
    identifier,
    observation,
    whole_bundle,
)

SAVED_AT = 1775001600  # 1 April 2026
EARLY, LATE = "2026-03-20T10:00:00Z", "2026-04-20T10:00:00Z"
ICD = "http://hl7.org/fhir/sid/icd-10-cm"


def after(*messages, **typed):
    """The record once these have come, given what someone had typed before."""
    stages = {x: category(x, y) for x, y in typed.items() if x.endswith("stage")}
    record, history = Record("007", **typed | stages), []
    for each in messages:
        for stated in read_message(each, {}).patients.values():
            merged = merge(record, SAVED_AT, history, stated)
            record, history = merged.record, merged.history
    return record


def staged(record):
    return f"{record.tnm} {record.stage.label if record.stage else ''}".strip()


def test_a_bundle_fills_a_whole_record():
    record = after(whole_bundle())
    assert staged(record) == "pT3 pN1b cM0 pIIIB"
    assert (record.age, record.surgery_date, record.site) == (64, date(2026, 3, 16), "colon")
    assert not population.exclusions(record) + population.missing(record)
    assert after(whole_bundle(birthDate="1961-03-16")).age == 65
    assert after(whole_bundle(birthDate="1961")).age is None
    assert population.missing(after(whole_bundle(cancer=concept(ICD, "C20")))) == ["neoadjuvant"]


def test_every_snomed_code_has_its_check_digit():
    """Verhoeff's scheme, which SNOMED CT uses, catches any one wrong digit or swapped pair."""

    def product(a, b):
        turn = (a + b if a < 5 else a - b) % 5
        return turn + 5 * ((a >= 5) != (b >= 5))

    observables = [code for system, code in codes.OBSERVABLES if system == SNOMED]
    for code in (*codes.VALUES, *codes.SITES, *codes.RESECTIONS, *observables):
        check = 0
        for place, digit in enumerate(map(int, reversed(code))):
            for _ in range(place):
                digit = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)[digit]
            check = product(check, digit)
        assert check == 0, code
    assert len(set(codes.VALUES.values())) == len(codes.VALUES)


def component(code, value):
    return {"code": concept(LOINC, code), "valueCodeableConcept": concept(AJCC, value)}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (observation(concept(LOINC, "21899-0"), "T4a"), "pT4a"),
        (observation(concept(LOINC, "21905-5"), "T3"), "cT3"),
        (observation(concept(LOINC, "21908-9"), "3C"), "cIIIC"),
        (observation("pT", "cT3"), "cT3"),
        (observation("pM", concept(SNOMED, "1229901006")), "cM0"),
        (observation("T", concept(SNOMED, "1228917008")), "ypT3"),
        (observation("pT", concept(SNOMED, "1229859000") | {"text": "ypT3N0M0"}), "ypT3"),
        (observation("pT", concept(SNOMED, "1229859000", "pT3 (m)")), "pT3(m)"),
        (observation("p", concept(SNOMED, "1222805004", "yp Stage IIIB")), "ypIIIB"),
        (observation("pN", {"text": "rpN1c"}), "rpN1c"),
        (observation("pT", concept(SNOMED, "1229859000", "pT3: into pericolic tissues")), "pT3"),
        (observation("pT", concept(SNOMED, "1229859000", "yp T3")), "ypT3"),
        (observation(concept(LOINC, "21899-0", "ypT category"), "T3"), "ypT3"),
        (observation(concept(LOINC, "21900-6", "N, post-therapy"), "N0"), "ypN0"),
        (observation(concept(LOINC, "21899-0", "Primary tumor.pathology Cancer"), "T3"), "pT3"),
        (observation("pN", concept("https://www.uicc.org/resources/tnm", "N2a")), "pN2a"),
        (
            observation(
                "c", "II", component=[component("21911-3", "T3"), component("21906-3", "0")]
            ),
            "cT3 cN0 cII",
        ),
        (
            bundle(
                observation("c", "II", hasMember=[{"reference": "Observation/t"}]),
                observation("T", "T3", id="t", bodySite=None),
            ),
            "cT3 cII",
        ),
        (observation("pT", "T2", bodySite=None, focus=[{"display": "Sigmoid cancer"}]), "pT2"),
        (observation("pT", "T3", status="preliminary"), ""),
    ],
)
def test_a_stage_keeps_its_prefixes(message, expected):
    assert staged(after(message)) == expected


def test_a_y_prefix_outlasts_the_stage_that_had_it():
    messages = observation("cT", "ycT3", "2026-03-01"), observation("pT", "pT2")
    for record in (after(*messages), after(*messages[::-1]), after(messages[1], t_stage="ycT3")):
        assert (record.tnm, population.exclusions(record)) == ("pT2", ["neoadjuvant treatment"])


RETRACTED = {"status": "entered-in-error"}
ONE_REPORT = {"identifier": [identifier("R-1")]}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([observation("pT", "pT3"), observation("cT", "cT2", "2026-05-01")], "pT3"),
        ([observation("pT", "pT3"), observation("pT", "pT4a", "2026-03-20")], "pT4a"),
        ([observation("pT", "pT3", issued=LATE), observation("pT", "pT2", issued=EARLY)], "pT3"),
        ([observation("pT", "pT3"), observation("pT", "rpT4", "2026-11-01")], "rpT4"),
        (
            [
                observation("pT", "pT3", id="a"),
                observation("pT", "pT2", "2026-03-10", id="a", status="corrected"),
                observation("pT", "pT4", "2026-03-30", id="a", status="preliminary"),
            ],
            "pT2",
        ),
        (
            [
                observation("cT", "cT2", "2026-03-01", id="a"),
                observation("pT", "pT3", id="b", issued=EARLY),
                observation("pT", None, "2026-03-16T08:00:00Z", id="b", **RETRACTED),
            ],
            "cT2",
        ),
        ([observation("pN", "pN1"), observation("pN", "pN1", status="cancelled")], ""),
        ([observation("pN", "pN1", id="a"), observation("pN", "pN1", id="b", **RETRACTED)], "pN1"),
        ([observation("cM", "cM1", "2026-03-01"), observation("pM", "pM0")], "cM1"),
        ([observation("cM", "cM1", "2026-03-01"), observation("pM", "MX")], "cM1"),
        ([observation("pM", "pM1a"), observation("cM", "cM0", "2026-06-01")], "pM1a"),
        ([observation("c", "IVA", "2026-03-01"), observation("p", "IIIB")], "cIVA"),
        (
            [
                observation("pT", "pT3", id="a", issued=EARLY),
                observation("pT", "pT2", "2026-03-10", id="a", issued=LATE),
            ],
            "pT2",
        ),
        (
            [
                observation("cM", "cM1", **ONE_REPORT),
                observation("pT", "pT3", **ONE_REPORT),
                observation("pT", "pT2", status="corrected", **ONE_REPORT),
            ],
            "pT2 cM1",
        ),
        (
            [
                observation("cM", "cM1", id="m", issued=EARLY),
                observation("pM", "pM0", id="m", issued=LATE),
            ],
            "cM1",
        ),
        ([observation("c", "IIA"), observation("pT", "T3"), observation("pN", "N1")], "pT3 pN1"),
        ([observation("c", "IV"), observation("pT", "T3"), observation("pN", "N1")], "pT3 pN1 cIV"),
    ],
)
def test_the_order_of_arrival_and_repeats_do_not_matter(messages, expected):
    for order in permutations(messages):
        assert staged(after(*order)) == staged(after(*order, *order, bundle(*order))) == expected


def test_a_typed_stage_gives_way_only_to_a_firmer_or_later_one():
    assert after(observation("cT", "cT2", issued=LATE), t_stage="T3").tnm == "T3"
    assert after(observation("pT", "pT2"), t_stage="cT3").tnm == "pT2"
    assert after(observation("pT", "pT2", issued=LATE), t_stage="pT3").tnm == "pT2"
    assert after(observation("pT", "pT3"), t_stage="ypT3").tnm == "ypT3"
    assert after(observation("pT", "pT3", **RETRACTED), t_stage="pT3").tnm == "pT3"
    for message, typed in (
        (observation("pT", "pT2", issued=EARLY), {"t_stage": "pT3"}),
        (observation("cM", "cM0"), {"m_stage": "M1"}),
        (observation("pT", "pT2"), {"surgery_date": date(2023, 1, 1)}),
        (whole_bundle(), {"birth_date": date(1961, 3, 18)}),
        (whole_bundle(), {"surgery_date": date(2026, 3, 1)}),
        (whole_bundle(), {"age": 46}),
    ):
        with pytest.raises(ConflictError):
            after(message, **typed)


def with_entry(resource):
    found = whole_bundle()
    subject = found["entry"][1]["resource"]["subject"]
    found["entry"].append({"resource": resource | {"subject": subject}})
    return found


TWO_IDS = [identifier("007"), identifier("123", "http://state.test/insurance")]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (whole_bundle(cancer=concept(ICD, "C50.911")), "another cancer"),
        (whole_bundle(cancer=concept(ICD, "C181")), "another cancer"),
        (whole_bundle(cancer={"text": "Malignant neoplasm of breast"}), "another cancer"),
        (whole_bundle(cancer={"text": "Neuroendocrine tumour of rectum"}), "another cancer"),
        (whole_bundle(cancer=concept(SNOMED, "254837009")), "Nothing says that this is a colo"),
        (observation("pT", "pT3", bodySite=None), "Nothing says that this is a colo"),
        (observation(concept(LOINC, "2039-6"), "pT3"), "not that of a T, N or M"),
        (observation(concept(SNOMED, "21899-0"), "pT3"), "not that of a T, N or M"),
        (observation("p", "II", component=[component("59479-6", "y")]), "not that of a T, N or M"),
        (observation("pN", concept(SNOMED, "1229962001", "pN3")), "not a known stage"),
        (observation("pN", concept(SNOMED, "1229859000")), "not a known N category"),
        (observation("pN", "N3"), "not a known N category"),
        (observation("pT", concept(SNOMED, "1229859000", "pT2")), "contradict"),
        (observation("cT", "pT3"), "that of a clinical stage"),
        (observation("T", "T3"), "clinical or pathological"),
        (observation("pT", None, valueString="pT3"), "no valueCodeableConcept"),
        (observation("pT", "pT3", "2999-01-01"), "future"),
        (observation("pT", "pT3", "20260316"), "not a date"),
        (whole_bundle(birthDate=0), "not a date"),
        (observation("pT", "pT3") | {"code": None}, "null"),
        (observation("pT", "pT3", status="unknown"), "status"),
        (observation("pT", "pT3", status=None), "status"),
        (observation("pT", "pT3", modifierExtension=[{"url": "urn:x"}]), "extension"),
        (observation("pT", "pT3", extension=[{"url": "urn:TNMySymbol"}]), "extension"),
        (observation("pT", "pT3", subject={"reference": "Patient/007"}), "no identifier"),
        (whole_bundle(identifier=TWO_IDS), "several identifiers"),
        (bundle(observation("pT", "pT3"), observation("pT", "pT4")), "is the newer"),
        (bundle(*[observation("pT", "pT3")] * 201), "more than 200"),
        (
            with_entry(
                {"resourceType": "Procedure", "status": "completed"}
                | {"code": {"text": "Left hemicolectomy"}, "performedDateTime": "2021-05-05"}
            ),
            "one tumour with one surgery",
        ),
    ],
)
def test_a_doubtful_message_is_refused(message, cause):
    with pytest.raises(FhirError, match=cause):
        after(message)


OTHER = {"identifier": identifier("008")}
REPLACED = [{"type": "replaced-by", "other": {"reference": "Patient/new"}}]
MEMBER = {"hasMember": [{"reference": "Observation/t"}]}


def changed(index, **elements):
    """The entries are the Patient, the Condition, the Procedure, the group, and T, N and M."""
    message = whole_bundle()
    message["entry"][index]["resource"].update(elements)
    return message


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (changed(4, subject=OTHER), "group and its member are of different patients"),
        (changed(1, subject=OTHER), "its Condition are of different patients"),
        (changed(1, verificationStatus=concept("urn:x", "refuted")), "has been ruled out"),
        (changed(5, id="t"), "fits several resources"),
        (changed(4, subject={"reference": "Condition/cancer"}), "not a Patient"),
        (
            changed(4, subject={"reference": whole_bundle()["entry"][0]["fullUrl"], **OTHER}),
            "not one of the Patient's",
        ),
        (whole_bundle(link=REPLACED), "replaced by another"),
        (bundle(whole_bundle()), "holds another Bundle"),
        (
            bundle(observation("pT", "pT3", id="t"), *[observation("p", "II", **MEMBER)] * 5),
            "too many stage groups",
        ),
        (
            observation("p", "II", component=[{"code": concept(SNOMED, CODES["pT"])}]),
            "component t_stage has no value",
        ),
        (
            observation(
                "pT",
                "pT3",
                component=[
                    {"code": concept(SNOMED, CODES["pT"])}
                    | {"valueCodeableConcept": concept(AJCC, "pT4")}
                ],
            ),
            "both pT3 and pT4",
        ),
    ],
)
def test_a_message_whose_parts_disagree_is_refused(message, cause):
    with pytest.raises(FhirError, match=cause):
        after(message)


def test_a_patient_may_be_contained_in_the_observation():
    patient = {"resourceType": "Patient", "id": "p", "identifier": [identifier("008")]}
    message = observation("pT", "pT3", subject={"reference": "#p"}, contained=[patient])
    assert [patient_id for patient_id, _ in read_message(message, {}).patients] == ["008"]


@pytest.mark.parametrize(("issuer", "system"), [("1.2.3", "urn:oid:1.2.3"), (MRN, MRN)])
def test_an_issuer_that_can_be_a_system_is_written_as_one(issuer, system):
    assert identifier_for("007", issuer, {}) == identifier("007", system)


def test_which_identifier_counts():
    def patient(identifiers, issuers):
        (key,) = read_message(whole_bundle(identifier=identifiers), issuers).patients
        return key

    record_number = concept("http://terminology.hl7.org/CodeSystem/v2-0203", "MR")
    assert patient(TWO_IDS, {MRN: "NORTH"}) == ("007", "NORTH")
    assert patient([TWO_IDS[1], identifier("007", type=record_number)], {}) == ("007", MRN)
    assert patient([identifier("6", use="old"), identifier("7", "urn:oid:1.2")], {}) == ("7", "1.2")
    assert patient([identifier("7", None, assigner={"display": "SOUTH"})], {}) == ("7", "SOUTH")


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


JUNK = st.sampled_from([None, "", " ", "#", 0, -1.5, True, [], {}, [None], [{}], "Bundle", "0001"])


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 10**6), JUNK | st.just(...)), min_size=1, max_size=2))
def test_a_mutated_bundle_never_gives_another_stage_or_age(edits):
    message = whole_bundle()
    for position, junk in edits:
        found = list(places(message))
        parent, key = found[position % len(found)]
        if junk is ...:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(junk)
    with suppress(FhirError):
        record = after(message)
        assert set(staged(record).split()) <= {"pT3", "pN1b", "cM0", "pIIIB"}
        assert record.age in (None, 64)


def test_the_manuals_example():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    example = json.loads(manual.partition("```json")[2].partition("```")[0])
    assert (after(example).tnm, *read_message(example, {}).patients) == ("pT3", ("007", "2.999.1"))
