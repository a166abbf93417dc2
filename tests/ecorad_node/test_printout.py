"""The page itself: its numbers, its nomogram, and whatever a name may hold."""

import json
from dataclasses import replace
from io import BytesIO
from itertools import product
from pathlib import Path
from unicodedata import bidirectional
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from PIL import Image
from pydicom import dcmread
from shapely import Polygon

import ecorad
from dicom_io.displays import Companion, encapsulated_pdf, pdf_of
from dicom_io.outlines import read_segments
from dicom_io.tumour import place_segment
from ecorad_node.analyze import analyze
from ecorad_node.clinical import read_clinical
from ecorad_node.measure import views
from ecorad_node.printout import page, pictures, typeset
from ecorad_node.printout.blank import blank_nomogram, nomogram_svg
from ecorad_node.printout.documents import make_documents
from ecorad_node.printout.fonts import FAMILIES
from ecorad_node.report.chain import next_report
from ecorad_node.settings import Settings
from nomogram import Record, load_model, predict
from nomogram.model import Submodel
from nomogram.points import survival_curve
from nomogram.staging import category
from pathology import Square
from tests.support.archives import orthanc
from tests.support.dicom import conforms, instances, numbers
from tests.support.pages import Ruler, page_texts
from tests.support.tools import absent, run, tool

ISSUE = page.Issue("2.25.2", "2027-01-02 10:00:00", page.Issue("2.25.1", "2027-01-01 09:00:00"))
VIEWER = Path(__file__).parents[1] / "viewer"


@pytest.fixture(scope="module")
def analysed(synthetic, tmp_path_factory):
    """What `analyze` writes: result.json, and the files that it lists under each name."""
    records, out = read_clinical(synthetic / "clinical.csv"), tmp_path_factory.mktemp("printed")
    (done,) = analyze([synthetic], records, out, Settings())
    result = json.loads((done.folder / "result.json").read_text())
    listed = result["report"] | {"sr": [result["report"]["file"]]}
    kinds = ("sr", "pdf", "summary", "subregions")
    assert result["detail"] == []
    return result, {kind: [done.folder / name for name in listed[kind]] for kind in kinds}


def printed(outcome, paper="A4", **changes):
    sheet = page.result_page(replace(outcome.result, **changes), outcome.model, None, ISSUE)
    return typeset.pdf("printout", {"sheet": sheet}, paper)


def stage(t, n):
    return {"t_stage": category("T", f"pT{t}"), "n_stage": category("N", f"pN{n}")}


def percents(estimate):
    return [100 * estimate.survival_36.value, 100 * estimate.survival_60.value]


def test_the_pdf_the_report_and_result_json_show_the_same_numbers(analysed):
    result, files = analysed
    wrapped, plain = (each.read_bytes() for each in files["pdf"])
    assert pdf_of(wrapped) == plain
    (text,), report = page_texts(plain), numbers(dcmread(files["sr"][0]))
    prediction = result["prediction"]

    def row(estimate):
        form = "{value:.0%} ({low:.0%} to {high:.0%})"
        return " ".join(form.format(**estimate[f"survival_{months}"]) for months in (36, 60))

    text = text.replace("%(", "% (")
    assert f"from T, N, age, EcoRad {row(prediction['estimate'])}" in text
    assert f"for comparison {row(result['clinical_only'])}" in text
    assert f"adding the CD3 slide {row(prediction['exploratory'])}" in text
    for years in (3, 5):
        cohort = report[f"{years}-year survival"]
        exploratory = report[f"Exploratory survival at {years} years"]
        assert cohort == round(100 * prediction["estimate"][f"survival_{12 * years}"]["value"], 2)
        assert f"{cohort:.0f}% (" in text and f"{exploratory:.0f}% (" in text
    assert f"{report['5-year survival']:.0f} alive at 5 years" in text
    assert f"{100 - report['3-year survival']:.0f} die within 3 years" in text
    assert f"EcoRad signature {report['EcoRad signature']:.2f}" in text
    assert f"Morisita-Horn index {report['Morisita-Horn index']:.2f}" in text
    assert f"{prediction['risk_group'].capitalize()} risk" in text
    for fact in ("pT3 pN1b M0", "2026-03-02", "2026-03-16", "2026-03-17", "research use only"):
        assert fact in text


def test_the_comparison_is_the_model_without_images(run_case, synthetic):
    result = run_case(synthetic, immune_score=0.2).result
    bare = Record("", age=64, **stage(3, 1))
    assert result.clinical_only == predict(load_model(), bare).estimate


@pytest.mark.parametrize(
    ("paper", "changes"),
    [
        ("A4", {}),
        ("Letter", {"age": 83.5, **stage(4, 2)}),
        ("A4", {"age": 104, "immune_score": 0.9, **stage(3, 0)}),
        ("Letter", {"age": 19, "immune_score": 0.15, **stage(2, 1)}),
    ],
)
def test_a_ruler_on_the_printout_gives_the_reported_survival(run_case, synthetic, paper, changes):
    outcome = run_case(synthetic, **changes)
    record, prediction = outcome.result.clinical, outcome.result.prediction
    ruler = Ruler(printed(outcome, paper))
    values = {
        "T category": int(record.t_stage.value),
        "N category": int(record.n_stage.value),
        "Age, years": record.age,
        "EcoRad signature": prediction.signature.score.value,
    } | ({"Immune score": record.immune_score} if record.immune_score else {})
    points, totals = ruler.axis("Points"), ruler.axis("Total points")
    from_marks = sum(points.value(ruler.axis(title).marks[0]) for title in values)
    assert totals.value(totals.marks[-1]) == pytest.approx(from_marks, abs=0.1)
    for total in (from_marks, ruler.total(values)):
        assert ruler.survival(total) == pytest.approx(percents(prediction.estimate), abs=0.5)
    if not record.immune_score:
        added = points.value(ruler.axis("Morisita-Horn, CD3").marks[0])
        expected = percents(prediction.exploratory)
        assert ruler.survival(from_marks + added) == pytest.approx(expected, abs=0.5)


def test_a_ruler_on_the_blank_nomogram_gives_what_the_model_predicts():
    model = load_model()
    pdf = blank_nomogram(model, "Letter")
    assert len(page_texts(pdf)) == len(model.submodels)
    ruler = Ruler(pdf, page=len(model.submodels) - 1)
    for t, n, age, high in product((1, 3, 4), (0, 2), (47, 80), (False, True)):
        record = Record("", age=age, morisita_cd3=float(high), **stage(t, n))
        values = {"T category": t, "N category": n, "Age, years": age}
        prediction = predict(model, record)
        for more, estimate in (
            ({}, prediction.estimate),
            ({"Morisita-Horn, CD3": high}, prediction.exploratory),
        ):
            found = ruler.survival(ruler.total(values | more))
            assert found == pytest.approx(percents(estimate), abs=0.5)


@pytest.mark.parametrize("weight", [0, -3])
def test_a_nomogram_is_drawn_for_a_model_with_a_flat_or_a_reversed_term(weight):
    model = load_model()
    base = model.submodels[0]
    fit = base.fit.model_copy(update={"coefficients": [weight / 10, 0.7, 0.0]})
    changed = Submodel(**dict(base, fit=fit))
    model = model.model_copy(update={"submodels": [changed], "signatures": {}, "morisita": None})
    ruler = Ruler(blank_nomogram(model))
    expected = percents(predict(model, Record("", age=50, **stage(4, 2))).estimate)
    values = {"N category": 2} | ({"T category": 4} if weight else {})
    assert ruler.survival(ruler.total(values)) == pytest.approx(expected, abs=0.5)


def test_the_curve_passes_through_the_reported_survival():
    for submodel in load_model().submodels:
        months, shares = survival_curve(submodel, 0.7)
        expected = np.exp(-np.exp(0.7) * np.array(submodel.fit.hazards))
        assert [shares[months <= 36][-1], shares[-1]] == pytest.approx(expected)


def test_the_what_if_nomogram_is_marked_only_where_there_is_an_estimate():
    model, record = load_model(), Record("", age=60, immune_score=0.3, **stage(3, 1))
    marked, outside = (
        ElementTree.fromstring(nomogram_svg(model, each))
        for each in (record, replace(record, neoadjuvant=True))
    )
    expected = predict(model, record).estimate.survival_60.value
    assert f"{expected:.0%}" in marked.find("{*}title").text
    assert marked.findall("{*}circle") and not outside.findall("{*}circle")


def test_a_nomogram_is_never_drawn_for_another_estimate(run_case, synthetic):
    outcome = run_case(synthetic)
    with pytest.raises(ValueError, match="not this model's"):
        printed(outcome, clinical=replace(outcome.result.clinical, age=30))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("Wang^XiaoDong=王^小東", "Wang, XiaoDong · 王 小東"),
        ("Hong^Gildong==홍^길동", "홍 길동"),
        ("قباني^لنزار", "قباني, لنزار"),
        ("שרון^דבורה", "שרון"),
        ("สมชาย^Люксембург", "สมชาย, Люксембург"),
        ('#read("x") *b* $x$ <i>@a</i> \\ ]] // `c', '#read("x") *b* $x$ <i>@a</i> \\ ]] // `c'),
        ("W" * 64 + "^" + "Wolfeschlegelstein " * 12 + "End", "Wolfeschlegelstein End"),
        ("A\x00\u202e\ue000B^क", "A B, [U+0915]"),
        ("\u0633\u0e48\u05b8\u3099^Marks", "Marks"),
    ],
)
def test_any_name_prints_as_text_on_one_page(run_case, synthetic, name, shown):
    outcome = run_case(synthetic)
    patient = replace(outcome.result.patient, name=name, id="<b>#7", issuer="#" * 64)
    pdf = printed(outcome, "Letter", patient=patient)
    (text,) = page_texts(pdf)
    # PDFium gives right-to-left letters in an order of its own.
    in_any_order = sorted(shown) == sorted(text[: len(shown)])
    assert shown in text or (bidirectional(shown[0]) == "AL" and in_any_order)
    assert "ID <b>#7" in text and "recommends no treatment" in text
    families = {name.replace(" ", "").casefold() for name in FAMILIES}
    for item in pypdfium2.PdfDocument(pdf)[0].get_objects([pypdfium2.raw.FPDF_PAGEOBJ_TEXT]):
        assert item.get_font().get_base_name().split("+")[-1].split("-")[0].casefold() in families


def test_many_long_notes_all_stay_on_the_page(run_case, synthetic):
    notes = tuple(f"Slide {x} is not used: {'it is a biopsy, ' * 8}." for x in range(60))
    pdf = printed(run_case(synthetic), "Letter", notes=notes)
    (text,) = page_texts(pdf)
    assert "Slide 59 is not used" in text and "Replaces the report of 2027-01-01" in text
    sheet = pypdfium2.PdfDocument(pdf)[0]
    assert min(each.get_bounds()[1] for each in sheet.get_objects()) > 20


@pytest.mark.parametrize(
    ("parts", "changes", "says"),
    [
        ("ct outline.dcm", {}, ["No slide has been analysed.", "needs a CD3 slide"]),
        ("slide.dcm", {}, ["No outlined CT.", "Exploratory estimate"]),
        ("ct outline.dcm", {"clinical": False}, ["T, N and age are not yet known."]),
        (".", {"m_stage": category("M", "M1")}, ["No survival estimate", "distant metastasis"]),
    ],
)
def test_a_page_says_what_is_missing(run_case, synthetic, parts, changes, says):
    outcome = run_case(*(synthetic / each for each in parts.split()), **changes)
    (text,) = page_texts(printed(outcome))
    assert [each for each in says if each not in text] == []
    assert ("Of 100 such patients" in text) == bool(outcome.result.prediction.estimate)
    assert "The picture could not be made" in text  # it was given no measurements' folder


def test_a_page_that_fails_gives_way_to_a_plain_one(run_case, synthetic, monkeypatch):
    outcome = run_case(synthetic)
    report = next_report(outcome, instances(synthetic), None, Settings())
    monkeypatch.setattr("ecorad_node.printout.charts.hundred", None)
    made = make_documents(report, outcome, None, "A4", subregions=True)
    (text,) = page_texts(pdf_of(made.files[0].content))
    assert f"survival {numbers(dcmread(BytesIO(report.content)))['3-year survival']:.0f}%" in text
    assert [each.output for each in made.files] == ["pdf", "summary"] and made.problems


def test_clusters_lie_on_their_own_squares_however_the_scan_is_stored(ct, outline):
    tumour = place_segment(read_segments(*instances(outline))[0], instances(ct))
    hu, mask, axes = tumour.hounsfield, tumour.mask, tumour.axes_lps
    k, found = ecorad.cluster_map(hu, mask, axes, views.FEATURE)
    (first,) = ecorad.extract_arrays(hu, mask, axes, placements=1).placements
    assert k == first.k[views.FEATURE] == found.max() > 1
    assert mask[found > 0].all() and (found > 0).sum() == 16 * first.squares["2.5"]
    turned = (each[:, ::-1].swapaxes(1, 2) for each in (hu, mask))
    _, other = ecorad.cluster_map(*turned, np.array([axes[0], axes[2], -axes[1]]), views.FEATURE)
    np.testing.assert_array_equal(other.swapaxes(1, 2)[:, ::-1], found)
    assert views.ct_view(tumour, hu).sides == "RA"


def test_the_map_is_dark_only_where_tumour_and_immune_cells_meet():
    counts = {(4, 2): (90, 60), (5, 2): (90, 0), (4, 3): (0, 60), (5, 3): (9, 0), (6, 3): (9, 0)}
    squares = tuple(Square(*place, 300, *each) for place, each in counts.items())
    white = pictures.png(np.full((64, 128, 3), 255, "u1"))
    rgb = pictures.slide_picture(views.SlideView(white, (768, 512), 8, squares))
    side = rgb.shape[1] / 4
    middles = {(x, y): rgb[int((y - 1.5) * side), int((x - 2.5) * side)] for x, y in counts}
    assert [place for place, colour in middles.items() if colour.max() < 128] == [(4, 2)]


def test_every_document_conforms_and_orthanc_stores_and_shows_it(analysed, ct, tmp_path):
    _, files = analysed
    images, (wrapped, plain) = [*files["summary"], *files["subregions"]], files["pdf"]
    conforms(wrapped, "EncapsulatedPDF")
    with orthanc(tmp_path) as pacs:
        pdf = plain.read_bytes()
        companion = Companion(dcmread(files["sr"][0]), dcmread(wrapped).SeriesInstanceUID, 1, "")
        odd_and_even = pdf, pdf.replace(b"%%EOF", b"\n%%EOF")
        for number, content in enumerate(odd_and_even):
            (tmp_path / "x.dcm").write_bytes(
                encapsulated_pdf(companion, f"1.2.{number}", "", content)
            )
            for path, expected in ((tmp_path / "x.dcm", content), (wrapped, pdf)):
                (document,) = pacs.load(path)
                shown = pacs.http.get(f"/instances/{document}/pdf").content
                assert (len(shown), hash(shown)) == (len(expected), hash(expected))
        for path, stored in zip(images, pacs.load(*images), strict=True):
            conforms(path, "SCImage")
            shown = np.array(
                Image.open(BytesIO(pacs.http.get(f"/instances/{stored}/preview").content))
            )
            np.testing.assert_array_equal(shown, dcmread(path).pixel_array)
            assert shown.std() > 10
        pacs.load(*files["sr"], ct / "08.dcm")
        assert [len(pacs.call("GET", f"/{each}")) for each in ("studies", "series")] == [1, 5]


def test_dcmjs_finds_the_outline_and_the_headline_figures(analysed, ct):
    if not (VIEWER / "node_modules").is_dir():
        absent("dcmjs is not installed; run `make dcmjs`")
    result, files = analysed
    found = json.loads(run(tool("node"), VIEWER / "read.js", *files["sr"]).stdout)
    largest = result["ct"]["measurement"]["largest"]
    line = {"image": largest["image_uid"], "points": largest["points"], "closed": True}
    assert found["annotations"] == [{"tool": "PlanarFreehandROI", **line}]
    (first, area_mm2), *figures = found["groups"][-1]
    pixel_mm2 = np.prod(dcmread(ct / "08.dcm").PixelSpacing)
    assert area_mm2 == pytest.approx(Polygon(largest["points"]).area * pixel_mm2, abs=0.05)
    assert first == "Area"  # a viewer shows the first number as that
    report = numbers(dcmread(files["sr"][0]))
    names = ("EcoRad signature", "3-year survival", "5-year survival")
    assert figures == [[name, report[name]] for name in names]
