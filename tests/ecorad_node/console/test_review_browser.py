"""The review page in headless Chromium."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pydicom import dcmread
from scipy import ndimage

from ecorad_node import operations
from ecorad_node.clinical import read_clinical
from ecorad_node.demo.ct import as_dicom
from ecorad_node.store import schema
from ecorad_node.store.folder import open_folder
from tests.support.archives import HOST, orthanc
from tests.support.browser import (
    DESKTOP,
    TABLET,
    browser_page,
    complaints_of,
    give_password,
    inspect,
    log_in,
    press,
    tab_to,
)
from tests.support.console import PASSWORD, voxels_of
from tests.support.dicom import altered, new_uids, numbers, texts
from tests.support.servers import Node
from tests.support.tools import wait_for
from tests.support.viewers import measurement, slice_of

SCRIPT = Path(__file__).parents[3] / "deploy/orthanc/route-to-ecorad.lua"
DENSITY = 1.5  # of the screen's pixels
BEADS = [(10, 14), (18, 33)]  # row and column, on slice number 3


def settled(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect(page.locator("#curtain")).to_be_hidden()


def spots(page, is_wanted):
    """Where on the page the picture has patches of some colour, from the top down."""
    settled(page)
    box = page.locator("#canvas").bounding_box()
    shot = Image.open(BytesIO(page.screenshot(clip=box)))
    found = is_wanted(*np.moveaxis(np.asarray(shot.convert("RGB"), int), 2, 0))
    patches = ndimage.find_objects(ndimage.label(found)[0])
    centres = np.reshape([(x.start + x.stop) / 2 for each in patches for x in each], (-1, 2))
    return centres[:, ::-1] * box["width"] / shot.width + [box["x"], box["y"]]


def is_bead(red, _, blue):
    return (red > 150) & (red == blue)


def is_outline(red, green, blue):
    return (red > 240) & (abs(green - 201) < 15) & (blue < 90)


def drag(page, start, end, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=3)
    page.mouse.up(button=button)


def keys(page, *pressed):
    for each in pressed:
        page.keyboard.press(each)


@pytest.fixture
def prone(node, tmp_path):
    """A CT with oblong pixels and more columns than rows, face down, and a lossy series."""
    hu = np.full((5, 30, 48), 40.0)
    hu[3, *np.transpose(BEADS)] = 1000
    for number, image in enumerate(as_dicom(hu, hu > 0, "PRONE")[0]):
        image.PixelSpacing, image.ImageOrientationPatient = [0.9, 0.5], [-1, 0, 0, 0, -1, 0]
        image.save_as(file := tmp_path / f"{number}.dcm", enforce_file_format=True)
        node.receive(file)
    node.receive(altered(file, file, LossyImageCompression="01", **new_uids()))
    return f"{node.url}/console/cases/{node.settle()[-1].case}/review"


def test_the_voxel_painted_is_the_voxel_stored_whatever_happens_on_the_way(node, person, prone):
    name, asked = person("clinician").name, []
    with browser_page(TABLET, device_scale_factor=DENSITY) as page:
        complaints = complaints_of(page)
        page.on("dialog", lambda x: asked.append(x) or (x.accept if x.message else x.dismiss)())
        page.goto(prone)
        give_password(page, name, PASSWORD)
        page.get_by_label("CT series").select_option(index=1)
        expect(page.locator("#curtain")).to_contain_text("lossy compression")
        page.get_by_label("CT series").select_option(index=0)
        expect(page.locator("#at-slice")).to_contain_text("Slice 3 of 5")
        sides = [page.inner_text(f"#at-{x}") for x in ("top", "right", "bottom", "left")]
        assert sides == ["P", "R", "A", "L"]
        beads = find_the_beads_under_zoom(page)
        paint_the_beads(page, beads)
        draft_and_take_it_back(page, beads)
        lose_the_session_and_the_race(page, node, name)
        assert [each.type for each in asked] == ["beforeunload", "confirm", "confirm"]
        assert f"as {name}?" in asked[-1].message
    assert not complaints
    node.settle()
    (stored,) = (node.scratch / "out").glob("*.outline.dcm")
    voxels = [*BEADS, (BEADS[1][0] - 1, BEADS[1][1] + 2)]
    assert voxels_of(stored) == {(-67 - 0.5 * x, round(-67 - 0.9 * y, 2), 7.5) for y, x in voxels}


def find_the_beads_under_zoom(page):
    page.locator("#picture").hover()
    page.mouse.wheel(0, -100)
    expect(page.locator("#at-slice")).to_contain_text("Slice 4 of 5")
    page.get_by_label("Width").fill("1000")
    page.get_by_label("Level").fill("540")
    whole = spots(page, is_bead)
    page.mouse.move(*whole[0])
    page.keyboard.down("Control")
    for _ in range(2):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    drag(page, whole[0], whole[0] - [90, 40], "middle")
    beads = spots(page, is_bead)
    assert beads[0] == pytest.approx(whole[0] - [90, 40], abs=2)
    (across, down), zoom = beads[1] - beads[0], np.ptp(beads[:, 0]) / np.ptp(whole[:, 0])
    assert (across / down, zoom) == pytest.approx((19 * 0.5 / (8 * 0.9), 1.49), rel=0.02)
    return beads


def paint_the_beads(page, beads):
    """Each click is just inside a corner of its pixel."""
    near_corner = 0.4 * (beads[1] - beads[0]) / [19, 8]
    keys(page, "a", *"[" * 12)
    page.mouse.click(*beads[0] - near_corner)
    page.mouse.click(*beads[1] + near_corner)
    expect(page.locator("#at-pointer")).to_have_text("1000 HU")
    page.mouse.move(0, 0)
    assert spots(page, is_outline) == pytest.approx(beads, abs=2)  # a pixel is 14 wide
    keys(page, "h")
    assert not len(spots(page, is_outline))
    page.mouse.move(*beads[1])
    keys(page, "Shift+ArrowUp", "Shift+ArrowRight", "Enter", "Shift+ArrowRight", "Enter")
    keys(page, "Shift+ArrowLeft", "e", "Enter")


def draft_and_take_it_back(page, beads):
    extent, painted = page.locator("#extent"), "0.0 ml, on slice 4."
    keys(page, "l")
    drag(page, beads[0], beads[0] + [20, 0])
    expect(page.locator("#cause")).to_contain_text("diameter must be from 3 to 400 mm")
    inspect(page, "review-refused")
    keys(page, "Escape")
    drag(page, *beads)
    expect(extent).to_contain_text("on slices")
    settled(page)
    for key, text in [("Control+z", painted), ("Control+y", "on slices"), ("Control+z", painted)]:
        keys(page, key)
        expect(extent).to_contain_text(text)
    drag(page, beads[0], beads[0] + [10, 20], "right")
    expect(page.get_by_label("Width")).to_have_value("1050")


def lose_the_session_and_the_race(page, node, name):
    page.get_by_role("link", name="Work list").first.click(no_wait_after=True)
    with node.folder.transaction() as db:
        db.execute(schema.sessions.delete().where(schema.sessions.c.name == name))
    node.stage("PRONE,,pT3,pN0,60,2026-03-16\n")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#cause")).to_contain_text("session has ended. Your edits are kept")
    with page.context.expect_page() as other:
        page.get_by_role("link", name="Log in").click()
    other.value.wait_for_load_state()
    give_password(other.value, name, PASSWORD)
    other.value.wait_for_url("**/cases/*")
    other.value.close()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#changes")).to_contain_text("test changed record")
    settled(page)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#done")).to_contain_text("The outline is approved")


def test_a_measurement_in_orthanc_becomes_an_approved_outline_and_a_report(synthetic, tmp_path):
    line = measurement(tmp_path / "line.dcm", slice_of(synthetic / "ct"))
    node = Node(tmp_path, [], "quiet_s = 0.5")
    modalities = {"ecorad": ["ECORAD", HOST, node.port]}
    with orthanc(
        tmp_path / "pacs", LuaScripts=[SCRIPT], DicomModalities=modalities, StableAge=1
    ) as pacs:

        def arrived(**tags):
            query = {"Level": "Instance", "Query": tags}
            found = wait_for(lambda: pacs.call("POST", "/tools/find", json=query), 120, every_s=0.3)
            assert len(found) == 1
            (file := tmp_path / found[0]).write_bytes(
                pacs.http.get(f"/instances/{found[0]}/file").content
            )
            return file

        node.send_to = [str(pacs.peer)]
        with node:
            with open_folder(node.data) as folder:
                operations.save_records(folder, "test", read_clinical(synthetic / "clinical.csv"))
            pacs.load(synthetic / "ct", line)
            draft = arrived(Modality="SEG", SeriesDescription="*UNREVIEWED*")
            assert (node.settle()[0].reports, node.cases()[0].state) == (0, "waiting")
            erase_a_hole_and_approve(node)
            report = dcmread(arrived(Modality="SR", SeriesDescription="EcoRad*"))
            approved = arrived(Modality="SEG", SeriesDescription="*approved*")
            loaded = Path(f"/proc/{node.process.pid}/maps").read_text()
    assert not [each for each in ("SimpleITK", "numba") if each in loaded]
    assert f"Outline {dcmread(approved).SOPInstanceUID}" in " ".join(texts(report, "Provenance"))
    assert "approved by admin on" in " ".join(texts(report, "Comment"))
    assert "3-year survival" in numbers(report)
    before, after = voxels_of(draft), voxels_of(approved)
    hole = np.array(list(before - after))
    assert after < before
    assert np.ptp(hole, axis=0) == pytest.approx([5.6, 5.6, 0], abs=0.01)  # of a 6 mm brush


def erase_a_hole_and_approve(node):
    """By the keyboard alone."""
    with browser_page(DESKTOP) as page:
        complaints, asked = complaints_of(page), []
        page.on("request", lambda request: asked.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        log_in(page, node)
        expect(page.get_by_role("row", name="SYNTHETIC-001")).to_contain_text("Needs review")
        press(page, "link", "Review the outline")
        expect(page.locator("#standing")).to_have_text("Unreviewed")
        settled(page)
        tab_to(page, page.get_by_role("application"))
        keys(page, "e", *["Shift+ArrowRight"] * 12, "Enter")
        expect(page.locator("#standing")).to_have_text("Edited, not saved")
        inspect(page, "review")
        press(page, "button", "Approve the outline")
        expect(page.locator("#inputs")).to_contain_text("Approved by admin")
    assert not complaints
    assert all(url.startswith(f"http://{HOST}:{node.console_port}/") for url in asked)
