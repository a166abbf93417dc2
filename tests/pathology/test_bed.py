import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from shapely import MultiPolygon, contains_xy
from shapely import Polygon as Shape

from pathology import Cells, Picture, Polygon, SlideError, Tissue, bed
from pathology.geojson import region_rings
from pathology.outline import outline_mask, tumour_polygons
from pathology.tissue import SOLID, decide
from tests.support.slides import scattered

LETTERS = ".TSINMFA"  # in the order of Tissue
GLASS = Picture(np.empty((4096, 4096, 3), np.uint8), (0.5, 0.5))


def stripes(text, rows=40):
    return np.tile(np.array([LETTERS.index(each) for each in text], np.uint8), (rows, 1))


def regions(tissue):
    return bed.around_nests(tissue == Tissue.TUMOUR, tissue)


def middle(mask):
    return "".join("x" if each else " " for each in mask[len(mask) // 2])


def test_gaps_of_500_um_are_closed_but_never_over_mucosa_fat_or_artefacts():
    text = "SSTTTSSINSSSSTTTSMFA.STTTSSSSSSSSSTTTS"
    want = "  xxxxxxxxxxxxxxx    xxxx         xxx "
    assert middle(regions(stripes(text)).bed) == want


def test_the_margin_lies_500_um_either_side_of_the_border_with_tissue():
    found = regions(stripes("..." + "T" * 20 + "S" * 5 + "F" * 7))
    assert middle(found.margin) == " " * 15 + "x" * 16 + " " * 4
    assert middle(found.centre) == " " * 3 + "x" * 12 + " " * 20


@pytest.mark.parametrize("beside", ["......", "NNNNNN", "S.....", "AAAAAA"])
def test_glass_necrosis_slivers_and_artefacts_make_no_margin(beside):
    assert not regions(stripes("T" * 10 + beside)).margin.any()


def test_scattered_errors_make_no_bed():
    tissue = stripes("S" * 100, 100)
    tissue[np.random.default_rng(0).random(tissue.shape) < 0.03] = Tissue.TUMOUR
    assert not regions(tissue).bed.any()


@given(arrays(np.uint8, (6, 7), elements=st.integers(0, len(Tissue) - 1), fill=st.just(1)))
def test_properties_of_the_regions(coarse):
    tissue = coarse.repeat(4, 0).repeat(4, 1)
    found, turned = regions(tissue), regions(tissue[::-1, ::-1])
    assert np.isin(tissue[found.bed], SOLID).all()
    assert found.bed[tissue == Tissue.TUMOUR].all()
    assert (found.centre | (found.margin & found.bed) == found.bed).all()
    assert (turned.bed[::-1, ::-1] == found.bed).all()
    assert (turned.margin[::-1, ::-1] == found.margin).all()


def test_a_nest_needs_nuclei_and_the_fallback_keeps_clear_of_mucosa():
    cells = Cells.joined([scattered(column, 0, tumour=600) for column in (0, 2)])
    assert middle(bed.nests_by_tissue(stripes("TTSSTTTTTTTT", 4), cells)) == "xx      xxxx"
    assert middle(bed.nests_by_nuclei(stripes("SSSSSSSSSSMM", 4), cells)) == "xxxx    x   "


def test_one_window_does_not_outvote_the_epithelium_around_it():
    probabilities = np.eye(len(Tissue), dtype="f4")[stripes("MMMMMMMSSTTTTTT", 9)]
    probabilities[4, [3, 12]] = probabilities[4, [12, 3]]
    probabilities[2, 2] = probabilities[2, 7]  # and the stroma between crypts is mucosa
    assert (decide(probabilities) == stripes("MMMMMMMSSTTTTTT", 9)).all()


def test_an_outline_overrules_the_classes_but_not_glass_or_artefacts():
    tissue = stripes("SMFA.STT")
    assert middle(bed.within_outline(tissue != Tissue.TUMOUR, tissue).bed) == "xxx  x  "


@pytest.mark.parametrize("seed", range(3))
def test_an_outline_with_a_hole_is_filled_as_shapely_has_it(seed):
    angles = np.linspace(0, 2 * np.pi, 15, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outer = 1000 + circle * np.random.default_rng(seed).uniform(500, 1100, (15, 1))
    hole = 1000 + 300 * circle
    y, x = 16 * np.indices((128, 128)) + 8
    share = contains_xy(Shape(outer, [hole]), x, y).reshape(32, 4, 32, 4).mean(axis=(1, 3))
    assert (outline_mask([Polygon((outer, hole))], GLASS) == (share >= 0.5)).all()


@given(arrays(bool, (7, 7), fill=st.nothing()).filter(np.any))
def test_an_exported_region_is_valid_and_comes_back_as_it_was(mask):
    pieces = region_rings(mask)
    assert MultiPolygon([(outer, holes) for outer, *holes in pieces]).is_valid
    assert (outline_mask([Polygon(tuple(x)) for x in pieces], GLASS)[:7, :7] == mask).all()


@pytest.mark.parametrize(("side_um", "cause"), [(3000, "another slide"), (1.5, "covers no")])
def test_an_outline_that_cannot_be_this_slides_is_refused(side_um, cause):
    polygon = Polygon((side_um * np.array([[0, 0], [1, 0], [1, 1.0]]),), source="bed.json")
    with pytest.raises(SlideError, match=f"bed.json.*{cause}"):
        outline_mask([polygon], GLASS)


@pytest.mark.parametrize(
    ("labels", "taken"),
    [
        (["", ""], 2),
        (["Tumor", "Stroma", ""], 1),
        (["tumour_bed", "Signet ring cell carcinoma no. 2", "Invasive margin"], 2),
        (["Non-tumor", "no tumour", "Tumor-free", "peritumoral", "tumour nuclei"], 0),
        (["Stroma", ""], 0),
    ],
)
def test_the_tumour_is_picked_by_its_label(labels, taken):
    polygons = [Polygon((), label) for label in labels]
    if taken:
        assert tumour_polygons(polygons, "bed.json") == polygons[:taken]
    else:
        with pytest.raises(SlideError, match=r"bed\.json: none of"):
            tumour_polygons(polygons, "bed.json")
