"""A new user, with a keyboard and a tablet's width, at a real `ecorad serve`."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import urljoin

import pypdfium2
import pytest
from playwright.sync_api import expect
from pydicom import dcmread

from tests.support.browser import (
    TABLET,
    browser_page,
    complaints_of,
    inspect,
    log_in,
    press,
    tab_to,
)
from tests.support.dicom import altered, box, numbers, structure_set
from tests.support.servers import Archive, Node

MARKUP = "<script>alert(1)</script>^" + "W" * 60


@pytest.fixture
def journey(tmp_path):
    with (
        Archive(tmp_path) as archive,
        Node(tmp_path, [archive.address]) as node,
        browser_page(TABLET) as page,
    ):
        asked, complaints = [], complaints_of(page)
        page.on("request", lambda request: asked.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        password = (node.data / "admin-password").read_text().strip()
        yield page, node, archive
    assert not complaints
    assert all(url.startswith(f"http://127.0.0.1:{node.console_port}/") for url in asked)
    log = node.log.read_text()
    assert str(node.data / "admin-password") in log
    assert password not in log
    assert "SYNTHETIC" not in log + " ".join(asked)


def arrive(page, heading, name=None):
    expect(page.get_by_role("heading", name=heading).first).to_be_visible()
    if name:
        inspect(page, name)


def choose(page, label, files):
    tab_to(page, page.get_by_label(label))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(files)


def type_in(page, fields):
    for label, text in fields.items():
        tab_to(page, page.get_by_label(label, exact=True))
        page.keyboard.type(text)


def download(page, role, name):
    with page.expect_download() as started:
        press(page, role, name)
    return Path(started.value.path())


def pages_of(path):
    return [each.get_textpage().get_text_bounded() for each in pypdfium2.PdfDocument(path)]


def test_a_new_user_goes_through_the_console(journey, synthetic, patient, tmp_path):
    page, node, archive = journey
    page.goto(f"http://127.0.0.1:{node.console_port}/")
    arrive(page, "Log in", "login")
    log_in(page, node)
    arrive(page, "No cases yet")
    quick = shutil.copytree(synthetic, tmp_path / "up", ignore=shutil.ignore_patterns("slide.*"))
    upload_the_patient_and_enter_the_stage(page, quick)
    every_form_of_the_result_agrees(page, node, archive)
    try_other_values(page)
    correct_the_stage_by_table(page, tmp_path)
    resolve_two_holds(page, node, patient(2), tmp_path)
    withdraw_and_print_a_board_pack(page)
    for link, heading in {
        "Model": "Model card",
        "Destinations": archive.address,
        "Users": "Add a user",
        "Audit trail": "Audit trail",
        "Password": "Change your password",
    }.items():
        page.get_by_role("link", name=link).press("Enter")
        arrive(page, heading, link.lower())
    for path, heading in {"records": "Records without images", "nowhere": "Not found"}.items():
        page.goto(urljoin(page.url, path))
        arrive(page, heading, path)
    press(page, "button", "Log out")
    arrive(page, "Log in")
    # After all that, the receiving process has still loaded nothing that draws.
    assert "typst" not in Path(f"/proc/{node.process.pid}/maps").read_text()


def upload_the_patient_and_enter_the_stage(page, synthetic):
    press(page, "link", "Upload images")
    arrive(page, "Upload")
    choose(page, "Choose a folder", synthetic)
    count = len(list(synthetic.glob("ct/*")))
    expect(page.locator("#sent")).to_contain_text(f"{count} CT files, 1 outline.")
    expect(page.locator("#refused")).to_contain_text("clinical.csv: It is not a DICOM file.")
    inspect(page, "upload")
    press(page, "link", "Go to the work list")
    expect(page.get_by_role("row", name="SYNTHETIC-001")).to_contain_text("Needs stage")
    press(page, "link", "SYNTHETIC, NOT A PATIENT")
    arrive(page, "The stage is missing", "needs-stage")
    press(page, "link", "Enter the stage")
    page.wait_for_url("**/stage")
    type_in(page, {"T": "pT3", "N": "pN1b", "Age at surgery": "640"})
    page.keyboard.press("Enter")
    expect(page.get_by_text("is outside the range 0 to 120")).to_be_visible()
    inspect(page, "stage")
    type_in(page, {"Age at surgery": "64", "Date of surgery": "03162026"})
    press(page, "button", "Save and score")
    expect(page.get_by_role("row", name="Cohort-based estimate")).to_be_visible()
    inspect(page, "case")
    expect(page.get_by_role("img", name="The CT slice")).not_to_have_js_property("naturalWidth", 0)


def every_form_of_the_result_agrees(page, node, archive):
    (printed,) = pages_of(download(page, "link", "Download the printout"))
    report = dcmread(download(page, "link", "Structured Report"))
    result = json.loads(download(page, "link", "JSON").read_text())["result"]
    assert result["clinical"]["surgery_date"] == "2026-03-16"
    node.settle()
    assert report in archive.reports
    estimate = result["prediction"]["estimate"]
    cells = page.get_by_role("row", name="Cohort-based estimate").get_by_role("cell")
    for years, cell in zip((3, 5), cells.all_inner_texts(), strict=True):
        stored = estimate[f"survival_{12 * years}"]
        value, low, high = (f"{stored[part]:.0%}" for part in ("value", "low", "high"))
        assert cell.split() == [value, low, "to", high]
        assert value in printed
        assert f"{low} to {high}" in printed
        assert numbers(report)[f"{years}-year survival"] == round(100 * stored["value"], 2)
    signature = f"signature {result['prediction']['signature']['score']['value']:.2f}"
    for text in (signature, f"{result['prediction']['risk_group'].capitalize()} risk"):
        assert text in " ".join(printed.split()).replace("−", "-")
        assert text in page.inner_text("main").replace("−", "-")


def try_other_values(page):
    figures = page.get_by_role("row", name="Cohort-based estimate").locator("b")
    reported = figures.all_inner_texts()
    press(page, "button", "What if")
    arrive(page, "What if", "what-if")
    assert figures.all_inner_texts() == reported
    type_in(page, {"Age at surgery": "85"})
    expect(figures).to_have_count(0)
    page.keyboard.press("Enter")
    expect(figures).to_have_count(2)
    assert int(figures.first.inner_text()[:-1]) < int(reported[0][:-1])
    assert page.url.endswith("/what-if")


def correct_the_stage_by_table(page, tmp_path):
    rows = "SYNTHETIC-001;T4a;2;64;16.03.2026;x\n007;ypT2;N0;71;;y\n"
    (tmp_path / "t.csv").write_text(f"Patient ID;T Stage;N Stage;Age;Surgery date;Ward\n{rows}")
    press(page, "link", "Upload")
    arrive(page, "Upload")
    choose(page, "Choose a table", tmp_path / "t.csv")
    arrive(page, "How the table was read", "table")
    expect(page.get_by_role("row", name="SYNTHETIC-001")).to_contain_text("pT3 T4a")
    press(page, "button", "Store 2 records")
    press(page, "link", "Go to the work list")
    arrive(page, "Work list")


def resolve_two_holds(page, node, files, tmp_path):
    """The patient arrives while the work list is open."""
    ct = [altered(each, each, PatientName=MARKUP) for each in files[:-1]]
    both = {
        ("GTV1", "GTV"): box(-64, -64, 10, (2.5, 5)),
        ("GTV2", "GTV"): box(-52, -52, 9, (2.5, 5)),
    }
    outline = structure_set(ct[0].parent, tmp_path / "rt.dcm", both, PatientName="OTHER^NAME")
    node.send(*ct, outline.path)
    expect(page.get_by_role("row", name="SYNTHETIC-2")).to_contain_text("Held")
    expect(page.get_by_role("row", name="SYNTHETIC-001")).to_contain_text("High risk")
    type_in(page, {"Search by name, patient ID or case number": "alert script\n"})
    expect(page.get_by_role("row")).to_have_count(2)
    press(page, "link", "Resolve the hold")
    arrive(page, MARKUP.replace("^", ", "), "held")
    press(page, "link", "Choose the tumour")
    arrive(page, "Which segment", "segment")
    tab_to(page, page.get_by_label("GTV1"))
    page.keyboard.press("ArrowDown")
    press(page, "button", "Use this segment")
    tab_to(page, page.get_by_label("I have checked"))
    page.keyboard.press("Space")
    inspect(page, "identity")
    press(page, "button", "Confirm one patient")
    arrive(page, "The stage is missing")


def withdraw_and_print_a_board_pack(page):
    page.goto(re.sub(r"cases/.*", "cases/1", page.url))
    press(page, "link", "Withdraw the result")
    arrive(page, "Withdraw the result", "withdraw")
    type_in(page, {"Reason": "Another patient's CT"})
    press(page, "button", "Withdraw")
    arrive(page, "The result is withdrawn", "withdrawn")
    assert "%" not in page.inner_text("main")
    press(page, "link", "Work list")
    for number in (2, 1):
        tab_to(page, page.get_by_label(f"Put case {number} in the board pack"))
        page.keyboard.press("Space")
    inspect(page, "work list")
    _, second, first = pages_of(download(page, "button", "Board pack (2)"))
    assert "SYNTHETIC-2" in second
    assert "Result withdrawn" in first
