import re
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from ecorad_node import operations
from ecorad_node.console import apart, worklist
from ecorad_node.store import cases, jobs, records, schema
from ecorad_node.store.schema import Lane
from ecorad_node.work.isolation import JobError
from nomogram.anatomy import Site
from tests.support.console import Person, words
from tests.support.dicom import altered, texts
from tests.support.web import web_node

FIGURE = re.compile(r"\d\d%")
LIVE = {"X-Console": "live"}


def record(node, patient_id):
    with node.folder.reading() as db:
        return records.with_id(db, patient_id)[-1]


def number(path):
    return int(path.rpartition("/")[2])


def search(client, text):
    return client.submit(client.get("/"), "/", search=text)


def listed(page):
    return [f"/cases/{x}" for x in re.findall(r'id="case-(\d+)"', page.text)]


def shows_result(client, path):
    """Whether the case's page has figures outside its history. The work list must agree."""
    on_page = FIGURE.search(words(client.get(path)).partition("History")[0])
    assert bool(on_page) == bool(FIGURE.search(words(search(client, f"case {number(path)}"))))
    return bool(on_page)


def test_a_form_opened_before_a_change_does_not_undo_it(node, person, case):
    path, patient_id = case("pT3,pN0,60", outline=False)
    slow, quick = person("clinician"), person("clinician")
    form = f"{path}/stage"
    opened = slow.get(form)
    assert quick.submit(quick.get(form), form, n_stage="pN2b").status_code == 303
    refused = slow.submit(opened, form, n_stage="pN0", age="61")
    assert (refused.status_code, "<option selected>pN2b" in refused.text) == (409, True)
    assert (record(node, patient_id).tnm, record(node, patient_id).age) == ("pT3 pN2b", 60)
    assert slow.submit(refused, form, n_stage="pN2b", age="61").status_code == 303
    changes = [x.actor for x in node.trail(patient_id=patient_id) if x.action == "changed record"]
    assert changes[:2] == [f"console user {x.name}" for x in (slow, quick)]


def test_the_form_keeps_exactly_what_was_not_touched(node, person, case):
    path, patient_id = case("T3(m),N1,60.123456789", outline=False, IssuerOfPatientID="NORTH")
    odd = {"site": Site.ELSEWHERE, "immune_score": 0.123456789, "exclusion": "Lynch\nsyndrome"}
    before = replace(record(node, patient_id), **odd)
    operations.save_records(node.folder, "test", [before])
    client, form = person("clinician"), f"{path}/stage"
    page = client.get(form)
    fields = dict(re.findall(r'<input id="(\w+)"[^>]* value="([^"]*)"', page.text))
    fields |= {"t_stage": "T3(m)", "site": "elsewhere", "n_stage": "N1"}
    assert "<option selected>T3(m)" in page.text
    refused = client.submit(page, form, **fields | {"m_stage": "M0", "birth_date": "03/04/1960"})
    assert "day or the month first" in words(refused)
    assert record(node, patient_id) == before
    client.submit(page, form, **fields | {"m_stage": "M0"})
    assert vars(record(node, patient_id)) | {"m_stage": None} == vars(before)
    assert record(node, patient_id).m_stage.label == "M0"


def test_a_stage_goes_to_no_namesake(node, person, case):
    north, _ = case(outline=False, patient_id="TWIN", IssuerOfPatientID="NORTH")
    unknown, _ = case(outline=False, patient_id="TWIN")
    client, stage = person("clinician"), {"t_stage": "pT3", "n_stage": "pN0", "age": "70"}
    assert {north, unknown} <= set(listed(client.get("/?show=needs-stage")))
    for path, status in {north: 303, unknown: 422}.items():
        form = f"{path}/stage"
        assert client.submit(client.get(form), form, **stage).status_code == status
    node.settle()
    assert ["T pT3" in words(client.get(path)) for path in (north, unknown)] == [True, False]
    assert {north, unknown} & set(listed(client.get("/?show=needs-stage"))) == {unknown}


def test_a_result_stops_looking_current_the_moment_that_it_may_not_be(node, person, case):
    path, patient_id = case("pT1,pN0,60")
    client = person("clinician")
    link = re.search(r'id="sr" href="/console([^"]+)', client.get(path).text)[1]
    assert shows_result(client, path)
    assert client.get(link).content[128:132] == b"DICM"

    node.stage(f"{patient_id},,pT4a,pN2,60,2026-03-16\n")
    assert not shows_result(client, path)
    with node.folder.transaction() as db:
        jobs.claim(db, Lane.REPORT, number(path))
        jobs.finish(db, jobs.get(db, number(path), Lane.REPORT), "it crashed")
    assert not shows_result(client, path)
    assert client.get(link).status_code == 409
    assert listed(client.get("/?show=failed")) == [path]
    client.submit(client.get(path), f"{path}/retry")
    node.settle()
    assert shows_result(client, path)
    assert re.search("Report 2 Current.*Report 1 Replaced.*Do not use", words(client.get(path)))
    assert client.get(link).status_code == client.get(f"{link[:-2]}pictures/ct").status_code == 409

    client.submit(client.get(f"{path}/withdraw"), f"{path}/withdraw", reason="Wrong CT")
    assert not shows_result(client, path)
    node.settle()
    assert "Wrong CT" in texts(node.reports(patient_id)[-1], "Conclusion")[0]
    client.submit(client.get(path), f"{path}/restore")
    assert not shows_result(client, path)
    node.settle()
    assert shows_result(client, path)


def test_the_conclusion_stands_in_when_nothing_can_be_drawn(person, case, monkeypatch):
    def crash(*_):
        raise JobError("its process ended with status -9")

    path, _ = case("pT3,pN1,60")
    monkeypatch.setattr(apart, "run_isolated", crash)
    assert re.search(r"3-year survival \d\d%.*could not be made", words(person("viewer").get(path)))


def test_a_decision_covers_only_what_the_page_showed(node, person, patient, tmp_path):
    *ct, outline = patient(900)
    node.receive(*ct, altered(outline, tmp_path / "a.dcm", PatientName="MARRIED^NAME"))
    path, client = f"/cases/{node.settle()[-1].case}", person("clinician")
    opened = client.get(path)
    assert "MARRIED, NAME" in words(opened)
    node.receive(altered(outline, tmp_path / "b.dcm", PatientName="THIRD^NAME"))
    node.settle()
    uid = re.findall(r'name="aside" value="([^"]+)', opened.text)[-1]
    for action, fields in {
        "same-patient": {"checked": "on"},
        "segment": {"segment": f"{uid}:1"},
        "set-aside": {"aside": uid},
        "withdraw": {"reason": "Wrong"},
        "restore": {},
        "undo-decisions": {},
    }.items():
        assert "case has changed" in words(client.submit(opened, f"{path}/{action}", **fields))
    assert node.settle()[-1].state == "held"
    for action, fields, state in (
        ("set-aside", {"aside": uid}, "waiting"),
        ("set-aside", {"back": uid}, "held"),
        ("same-patient", {}, "held"),
        ("same-patient", {"checked": "on"}, "reported"),
        ("undo-decisions", {}, "held"),
    ):
        client.submit(client.get(path), f"{path}/{action}", **fields)
        assert node.settle()[-1].state == state


@pytest.mark.parametrize(
    "name", ['"><b onclick^{{ 7 * 7 }}</script>', "王^小東", "قباني^نزار", "Long" * 200 + "^A"]
)
def test_any_name_stays_text_and_can_be_found(node, person, case, name):
    patient_id = f"<i>{len(name)}'{ord(name[0])}"
    attributes = {"PatientName": name, "SpecificCharacterSet": "ISO_IR 192"}
    path, _ = case(outline=False, patient_id=patient_id, SeriesDescription="<u>", **attributes)
    client = person("administrator")
    found = search(client, name[:30].replace("^", " "))
    assert listed(found) == [path]
    for page in (
        found,
        *(client.get(path + x) for x in ("", "/stage", "/segment", "/withdraw", "/review")),
    ):
        assert name.replace("^", ", ")[:80] in words(page)
        assert patient_id in words(page)
        assert not re.search("<b onclick|<i>|<u>", page.text)
        assert page.text.count("</script>") == 1 + page.url.path.endswith("/review")
    assert "<i>" not in client.get("/audit").text


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
@pytest.mark.usefixtures("node")
def test_search_paging_and_erasure(request, tmp_path, patient, monkeypatch, kind):
    url = request.getfixturevalue(kind).new_database() if kind == "postgresql" else None
    monkeypatch.setattr(worklist, "PAGE", 1)
    with web_node(tmp_path, url=url) as node, Person(node) as client:
        node.receive(*patient(1, "ab_7", PatientName="Müller^Anna"), patient(2, "AB%8")[0])
        node.stage("ab_7,,pT3,pN0,60,2026-03-16\n")
        node.settle()
        client.enrol("reader", "viewer")
        for text, expected in {
            "anna MULLER": 1,
            "B_": 1,
            "%": 2,
            "#1": 1,
            "case 2": 2,
            "muller bert": None,
        }.items():
            assert listed(search(client, text)) == [f"/cases/{expected}"] * bool(expected), text
        assert "All 2 Needs stage 1 Reported 1" in words(client.get("/"))
        assert listed(client.get("/?show=reported")) == ["/cases/1"]
        assert listed(client.get("/")) == ["/cases/2"]
        assert "before=2" in client.get("/").text
        assert FIGURE.search(words(client.get("/?before=2")))
        assert "1 patient with an estimate" in words(client.get("/model"))
        assert "Nothing waiting" in words(client.get("/destinations"))
        operations.erase(node.folder, "test", "ab_7", None)
        assert "muller" not in str(node.rows(schema.cases))
        assert client.get("/cases/1").status_code == 404


def test_what_is_seen_is_in_the_trail_once_however_often_it_refreshes(node, person, case):
    path, patient_id = case("pT3,pN0,60")
    client = person("viewer")

    def seen():
        theirs = (x for x in node.trail() if client.name in x.actor and x.action != "logged in")
        return [(x.action, x.case_id, x.detail) for x in theirs][::-1]

    for _ in range(3):
        client.get("/", headers=LIVE)
        client.get(path, headers=LIVE)
    (listing, _, numbers), first = seen()
    assert (listing, numbers.split(", ")[0]) == ("listed cases", str(number(path)))
    assert first[:2] == ("saw case", number(path))
    node.stage(f"{patient_id},,pT4a,pN2,60,2026-03-16\n")
    newer, _ = case(outline=False)
    for _ in range(3):
        client.get("/", headers=LIVE)
        client.get(path, headers=LIVE)
    uid = node.reports(patient_id)[-1].SOPInstanceUID
    client.get(f"{path}/reports/{uid}/json")
    assert client.get("/board.pdf", params={"case": number(path)}).content[:4] == b"%PDF"
    assert seen()[2:] == [
        ("listed cases", None, str(number(newer))),
        ("saw case", number(path), f"report {uid}"),
        ("downloaded report", number(path), f"{uid} as json"),
        ("downloaded board pack", number(path), ""),
    ]
    assert client.get("/board.pdf", params={"case": 10**12}).status_code == 404


def test_a_queue_says_why_it_waits(node, person, case):
    (node.scratch / "out").rename(node.scratch / "away")
    try:
        path, _ = case("pT3,pN0,60")
        said = words(person("viewer").get("/destinations"))
    finally:
        (node.scratch / "away").rename(node.scratch / "out")
    assert re.search(rf"out \d+ waiting.*Case {number(path)} .*is not a folder", said)


@pytest.mark.usefixtures("node")
def test_the_cases_of_a_released_folder_open_and_are_found_by_name(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/folder-1.tar.xz") as file:
        file.extractall(tmp_path, filter="data")
    with web_node(tmp_path) as node, Person(node) as client:
        paths = listed(search(client.enrol("reader", "viewer"), "not a patient"))
        assert [client.get(path).status_code for path in [*paths, "/model"]] == [200] * 6
        assert [shows_result(client, path) for path in paths[-2:]] == [False, True]


def test_a_slide_without_a_date_of_surgery_leads_to_the_record(node, person, slide, tmp_path):
    node.receive(altered(slide, tmp_path / "slide.dcm", PatientID="UNDATED"))
    node.stage("UNDATED,,pT3,pN0,60,\n")
    client, path = person("clinician"), f"/cases/{node.settle()[-1].case}"
    assert "Complete the clinical record" in words(client.get(path))
    with node.folder.transaction() as db:  # it goes by the need, and not by the words
        cases.update(db, number(path), needs="")
    assert "Complete the clinical record" not in words(client.get(path))
