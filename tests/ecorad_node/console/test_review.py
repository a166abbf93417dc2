"""What the review page asks of the node, and how the other pages show drafts."""

import json
import pickle
import re

import numpy as np
import pytest
from pydicom import dcmread, uid

from ecorad_node import operations
from ecorad_node.console import apart, review
from ecorad_node.store import schema
from tests.support.console import Person, voxels_of, words
from tests.support.dicom import altered, new_uids, texts
from tests.support.viewers import measurement
from tests.support.web import web_node

LINE = [8, 20, 32, 20]


class Page:
    """Asks as the page's script does."""

    def __init__(self, client, path, **wanted):
        self.client, self.path = client, f"{path}/review"
        self.opened = self.get("opening", **wanted).json()
        self.ct = self.opened.get("ct", {})
        self.seen = {"series": self.opened.get("series"), "ct": self.ct.get("fingerprint")}

    def get(self, what, **query):
        return self.client.get(f"{self.path}/{what}", params=query, headers={"X-Console": "review"})

    def slices(self, batch=0):
        faults, _, values = self.get("slices", **self.seen, batch=batch).content.partition(b"\n")
        return json.loads(faults), np.frombuffer(values, "<i2").reshape(-1, *self.ct["size"][::-1])

    def draft(self, ends=LINE, index=2):
        return self.client.upload(f"{self.path}/draft", b"", **self.seen, index=index, ends=ends)

    def approve(self, **changes):
        body = self.seen | {"size": self.ct["size"], "planes": self.opened["planes"]} | changes
        version = self.opened["version"]
        return self.client.upload(f"{self.path}/approval", json.dumps(body), version=version)


def sent(node, *files):
    node.receive(*files)
    return f"/cases/{node.settle()[-1].case}"


def refusal(answer):
    assert answer.is_client_error, answer.text
    return answer.json()["detail"]


def by_machine(outline):
    def change(dataset):
        dataset.SegmentSequence[0].SegmentAlgorithmType = "AUTOMATIC"

    return altered(outline, outline, change)


def row_of(client, path, show):
    rows = client.get("/", params={"show": show}).text.split("<tr>")
    return "".join(each for each in rows if f'{path}"' in each)


def test_slices_come_in_batches_as_true_hounsfield_units(node, person, scan, monkeypatch):
    *ct, _ = scan()
    path, viewer = sent(node, *(altered(x, x, RescaleSlope=2) for x in ct)), person("viewer")
    monkeypatch.setattr(review, "BATCH_SLICES", 3)
    calls, made = [], apart.made
    monkeypatch.setattr(apart, "made", lambda *x: calls.append(x[0].split(":")[1]) or made(*x))
    page = Page(viewer, path)
    first = page.slices(0)[1]
    monkeypatch.setattr(review, "_VOLUMES", review._Volumes())  # as after a restart
    shown = np.vstack([first, page.slices(1)[1]])
    assert (shown == [2 * dcmread(each).pixel_array.astype(int) - 1024 for each in ct]).all()
    assert calls == ["opening", "pixels", "seen_volume", "pixels"]
    assert "no such slices" in refusal(page.get("slices", **page.seen, batch=2))
    assert ("saw images", f"CT series {page.seen['series']}") in [
        (x.action, x.detail) for x in node.trail() if viewer.name in x.actor
    ]

    other = Page(viewer, sent(node, scan()[0]))
    assert "no longer has the CT" in refusal(other.get("slices", **page.seen, batch=0))
    operations.erase(node.folder, "test", dcmread(ct[0]).PatientID, None)
    assert page.get("slices", **page.seen, batch=0).status_code == 404


def test_a_draft_needs_review_and_a_stage_until_it_has_each(node, person, scan, tmp_path):
    *ct, _ = scan()
    line = measurement(tmp_path / "m.dcm", dcmread(ct[2]), ("Tumour", [LINE[:2], LINE[2:]]))
    path, client = sent(node, *ct, line), person("clinician")
    for show in ("needs-review", "needs-stage"):
        assert re.search(
            "(?s)Needs review.*Needs stage.*Review the outline.*Enter the stage",
            row_of(client, path, show),
        )
    assert not row_of(client, path, "waiting")
    said = words(client.get(path))
    assert re.search(r"Review the outline Enter the stage.*Measurement.* Draft Received", said)
    assert re.search(r"node drafted outline …\d{8}", said)

    page = Page(client, path)
    assert (page.opened["reviewed"], page.draft().json()) == (False, page.opened["planes"])
    assert page.approve().is_success
    node.settle()
    assert not row_of(client, path, "needs-review")
    assert row_of(client, path, "needs-stage")
    said = words(client.get(path))
    assert re.search(
        rf"Draft Replaced.*Approved by {client.name} on \d+ \w+ 20.*In the report", said
    )
    assert re.search(rf"{client.name} approved outline …\d{{8}}", said)
    again = Page(client, path, outline=page.opened["outline"]).opened
    assert (again["reviewed"], "has been replaced" in again["notes"][0]) == (True, True)


@pytest.mark.parametrize("automatic", [True, False])
def test_an_outline_of_others_is_corrected_by_just_what_was_painted(automatic, node, person, scan):
    *ct, outline = scan()
    path = sent(node, *ct, by_machine(outline) if automatic else outline)
    client = person("clinician")
    page = Page(client, path)
    assert page.opened["reviewed"] != automatic == bool(row_of(client, path, "needs-review"))
    corners = {page.ct["names"][0]: [0, 1, 39, 41, 1599, 1600]}
    approved = page.approve(planes=page.opened["planes"] | corners).json()["outline"]
    node.settle()
    (file,) = (node.scratch / "out").glob(f"*{approved}*")
    left, right = -67, round(-67 + 39 * 0.7, 2)
    painted = {(left, left, 0), (right, left, 0), (left, -66.3, 0), (right, right, 0)}
    assert voxels_of(file) == voxels_of(outline) | painted
    report = node.reports(dcmread(outline).PatientID)[-1]
    assert approved in " ".join(texts(report, "Provenance"))


def test_an_outline_that_does_not_fit_or_is_out_of_date_is_not_stored(node, person, scan):
    *ct, outline = scan()
    page = Page(client := person("clinician"), path := sent(node, *ct, by_machine(outline)))
    name, foreign = page.ct["names"][0], Page(client, sent(node, scan()[0]))
    for cause, changes in [
        ("empty", {"planes": {}}),
        ("empty", {"planes": {name: []}}),
        ("not of the CT's size", {"size": [20, 80]}),
        ("not in this CT", {"planes": {foreign.ct["names"][0]: [0, 1]}}),
        ("no longer has the CT", foreign.seen),
        ("no longer has the CT", {"ct": foreign.seen["ct"]}),
        *(
            ("malformed", {"planes": {name: edges}})
            for edges in (
                [0],
                [-1, 2],
                [0, 1601],
                [0, 10**30],
                [5, 2],
                [0, 3, 3, 4],
                [0, 1.5],
                "01",
            )
        ),
        ("malformed", {"more": 1}),
        ("too ragged", {"planes": {name: [0] * 400_002}}),
        ("larger than 4 MiB", {"series": "1" * 2**22}),
    ]:
        assert cause in refusal(page.approve(**changes)), changes
    node.stage(f"{dcmread(outline).PatientID},,pT3,pN0,60,2026-03-16\n")
    assert "case has changed" in refusal(page.approve())
    node.settle()
    assert row_of(client, path, "needs-review")
    assert list(node.folder.incoming.iterdir()) == []


def test_a_change_while_the_outline_is_being_written_voids_it(node, person, scan, monkeypatch):
    from ecorad_node.outlining import drawing

    *ct, outline = scan()
    page, encoded = Page(person("clinician"), sent(node, *ct, by_machine(outline))), drawing.encoded
    row = f"{dcmread(outline).PatientID},,pT3,pN0,60,2026-03-16\n"
    monkeypatch.setattr(drawing, "encoded", lambda *x, **y: node.stage(row) or encoded(*x, **y))
    assert "case has changed" in refusal(page.approve())


def test_a_line_that_gives_no_draft_says_why(node, person, scan):
    *ct, _ = scan()
    in_air = [altered(each, each, RescaleIntercept=-2100) for each in ct]
    page = Page(person("clinician"), sent(node, *in_air))
    for cause, arguments in {
        "air": [],
        "length is 0 mm": [[9, 9, 9, 9]],
        "outside the image": [[9, 9, 90, 9]],
        "finite number": [["nan", 9, 20, 9]],
        "at least 4": [[9, 9]],
        "no such slice": [LINE, 5],
    }.items():
        assert cause in refusal(page.draft(*arguments))


def test_no_outline_crosses_a_gap_or_a_slice_that_cannot_be_read(node, person, scan):
    first, second, _, fourth, fifth, _ = scan()
    altered(fifth, fifth, LossyImageCompression="01")
    page = Page(person("clinician"), sent(node, first, second, fourth, fifth))
    faults, values = page.slices()
    assert (faults[:3], "lossy" in faults[3], len(values)) == ([None] * 3, True, 3)
    assert "gap" in refusal(page.draft(index=1))
    for cause, names in {"gap": page.ct["names"][1:3], "lossy": page.ct["names"][3:]}.items():
        assert cause in refusal(page.approve(planes={name: [0, 9] for name in names}))


def test_the_series_that_suits_is_opened_and_each_other_says_why_not(node, person, scan, tmp_path):
    *ct, _ = scan()
    others = {
        "lossy compression": {"LossyImageCompression": "01"},
        "another part of the body": {"BodyPartExamined": "BRAIN"},
        "two acquisitions": {"ImagePositionPatient": [0, 0, 0], "SeriesDescription": "Delayed"},
        "The CT is arterial": {"SeriesDescription": "Arterial"},
    }
    uids = {cause: uid.generate_uid() for cause in others}
    for cause, changes in others.items():
        for each in ct[:3]:
            named = new_uids() | {"SeriesInstanceUID": uids[cause]}
            node.receive(altered(each, tmp_path / "other.dcm", **changes, **named))
    path, client = sent(node, *ct[:2]), person("clinician")
    assert "Outline the tumour" in words(client.get(path))
    opened = Page(client, path).opened
    assert (opened["series"], opened["notes"]) == (dcmread(ct[0]).SeriesInstanceUID, [])
    assert ["not for the model" in x for _, x in opened["allSeries"]] == [False] + [True] * 4
    for cause, series in uids.items():
        opened = Page(client, path, series=series).opened
        assert cause in (opened.get("refusal") or opened["notes"][0])
    assert "no longer has that series" in Page(client, path, series="1.2").opened["detail"]


@pytest.mark.usefixtures("node")
def test_a_borderline_result_is_flagged_and_a_closed_case_shows_no_ct(tmp_path, patient):
    with web_node(tmp_path) as node, Person(node) as client:
        node.stage("SYNTHETIC-1,,pT3,pN0,60,2026-03-16\n")
        path = sent(node, *patient(1))
        assert "Borderline" not in words(client.enrol("reader", "clinician").get("/"))
        result = node.rows(schema.reports)[0].result
        risk = 1 - result["prediction"]["estimate"]["survival_36"]["value"]
        score = result["prediction"]["signature"]["score"]["value"]
        limit = risk + (1e-9 if result["outline_range"]["highest_signature"] > score else -1e-9)
        node.configure(
            f'send_to = ["out"]\nintermediate_risk_from = {limit}\nhigh_risk_from = 0.99'
        )
        operations.rescore(node.folder, "test")
        node.settle()
        for each in ("/", path):
            assert "Borderline: moving the outline by a pixel gives" in words(client.get(each))

        page = Page(client, path)
        assert node.let_pass(31)[0].closed
        gone = "pixels were deleted when the case closed"
        assert gone in Page(client, path).opened["refusal"]
        assert gone in page.slices()[0][0]
        assert gone in refusal(page.draft())
        page.opened["version"] = page.get("session").json()["version"]
        assert gone in refusal(page.approve())


@pytest.mark.parametrize("scan", ["gantry-tilt", "seg-variants/23x38x3/multiframe"])
def test_tilted_and_multi_frame_outlines_open_as_they_were_approved(
    scan, node, person, data, tmp_path
):
    for file in (data / "ct" / scan).glob("*.dcm"):
        copy = tmp_path / file.name
        node.receive(altered(file, copy, PatientID=scan, BodyPartExamined="ABDOMEN"))
    page = Page(client := person("clinician"), path := sent(node))
    assert b"pydicom" not in pickle.dumps(list(review._VOLUMES._kept.values())[-1])
    planes = {name: [100 + at, 300] for at, name in enumerate(page.ct["names"][1:3])}
    approved = page.approve(planes=planes).json()["outline"]
    opened = Page(client, path).opened
    assert (opened["outline"], opened["planes"], opened["ct"]) == (approved, planes, page.ct)
