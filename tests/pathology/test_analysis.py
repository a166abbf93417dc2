from dataclasses import fields

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.spatial import KDTree

import pathology
from benchmarks import sections
from ecorad_node.slides.inputs import open_slide
from pathology import (
    Cells,
    Detector,
    Kind,
    Options,
    Picture,
    SlideError,
    Stain,
    Tissue,
    artefacts,
    stain_named,
    tiling,
)
from pathology.artefacts import Artefact
from pathology.classical import bernsen
from pathology.nuclei import Network
from pathology.tissue import TissueNetwork
from tests.support.slides import analysed, features, section, summarised
from training.tissue import score, tiles


def from_file(path, stain=None, spacing_um=None, **options):
    with open_slide(path, spacing_um) as opened:
        return pathology.analyse(opened.slide, stain or opened.stain, options=Options(**options))


def same_cells(first, second):
    return all(
        np.array_equal(getattr(first, x.name), getattr(second, x.name), equal_nan=True)
        for x in fields(first)
    )


@pytest.fixture(scope="module")
def drawn(synthetic):
    """The demo's CD3 slide, at 0.5 µm."""
    with open_slide(synthetic / "slide.dcm") as opened:
        return opened.slide.read(0, 0, *opened.slide.size_px)


def test_tissue_accuracy_on_held_out_tiles_and_on_another_source(data):
    network = TissueNetwork()
    assert score.accuracy(network, tiles.kather_grey(data, "test"))["tiles"] >= 0.88
    assert score.accuracy(network, tiles.nct(data))["tiles"] >= 0.8


@pytest.mark.parametrize("stain", [Stain.HE, Stain.CD3])
def test_the_index_is_close_to_the_labels_whatever_the_scale_stain_and_compression(data, stain):
    pictures = sections.alterations(sections.mosaic(data, stain))
    first, *others = (features(pathology.analyse(each, stain)).morisita for _, each in pictures)
    assert first.squares == 7
    assert first.value == pytest.approx(0.262, abs=0.08)
    assert [each.value for each in others] == pytest.approx([first.value] * 6, abs=0.05)


def test_mucosa_and_distant_stroma_stay_out_of_the_bed(data):
    found = analysed(section(data, "MMTTSS", "MMTTSS"))
    bed, margin = found.regions.bed, found.regions.margin
    assert bed[:, 8:16].mean() > 0.8
    assert not bed[:, :7].any()
    assert not bed[:, 18:].any()
    assert margin[:, 16:23].mean() > 0.8


@pytest.mark.parametrize("stain", [Stain.HE, Stain.CD3])
def test_a_slide_with_no_tumour_says_so_and_gives_no_feature(data, stain):
    rgb = section(data, "MMSS", "MMIS")
    if stain is Stain.CD3:
        amount, _ = pathology.stains.separate(rgb, pathology.stains.EOSIN)
        rgb = (245 * np.exp(-amount[..., None] * pathology.stains.HAEMATOXYLIN)).astype("u1")
    found = features(analysed(rgb, stain))
    assert found.morisita.notes == ("No tumour bed was found.",)
    assert set(found.features.values()) == {None}
    assert found.areas_mm2["normal_mucosa"] > 0.15


def test_pen_blur_and_folds_stay_out_of_the_bed(data):
    rgb = section(data, "TTTTT", "TTTTT").astype("f4")
    for top, ink in enumerate([(30, 140, 70), (40, 70, 190), (30, 30, 30), (210, 40, 50)]):
        rgb[256 * top : 256 * (top + 1), :128] *= np.array(ink) / 255
    rgb[:384, 640:1024] = cv2.GaussianBlur(rgb[:384, 640:1024], (0, 0), 5)
    rgb[:, 1536:1664] *= rgb[:, 1400:1528] / 255 * rgb[:, 1700:1828] / 255
    found = analysed(rgb.astype("u1"))
    expected = np.zeros_like(found.artefacts)
    expected[:, 0], expected[:3, 5:8], expected[:, 12] = Artefact.PEN, Artefact.BLUR, Artefact.FOLD
    assert (found.artefacts != expected).sum() <= 2
    assert not found.regions.bed[found.artefacts > 0].any()
    assert found.regions.bed[expected == 0].mean() > 0.8
    assert "blur or folds spoil" in found.notes[0]


def test_a_band_of_real_t_cells_is_no_fold_however_dark(data, drawn):
    cells = Image.open(data / "nuclei/cd3-lyon/unlabelled/1.png").convert("RGB").resize((64, 64))
    band = np.tile(255 * (np.asarray(cells) / 255) ** 2, (12, 1, 1))
    rgb, stroma = drawn[::2, ::2].copy(), np.full((12, 12), Tissue.STROMA_OR_MUSCLE)
    for pixels, expected in (
        (band, Artefact.NONE),
        (band[..., ::-1] ** [1.1, 1, 1], Artefact.FOLD),
    ):
        rgb[:, 128:192] = pixels.clip(0, 255)
        assert set(artefacts.find(artefacts.measure(rgb, Stain.CD3), stroma)[:, 2]) == {expected}


def test_a_scanners_own_format_is_read_with_its_spacing(data):
    found = from_file(data / "slides/formats/CMU-1-Small-Region.svs", Stain.HE, every_nucleus=True)
    assert len(found.nuclei.kind) > 500
    assert (found.nuclei.xy_um.max(axis=0) < np.array([2220, 2967]) * 0.499).all()
    assert Artefact.FOLD not in found.artefacts  # its dense epidermis is no fold


def test_tile_size_and_threads_change_no_cell(data, tmp_path):
    rgb = section(data, "TT.", "TMS")[:896, :1408]
    found = []
    for side, threads in ((128, 1), (496, 3)):
        path = tmp_path / f"{side}.tiff"
        layout = {"tile": (side, side), "photometric": "rgb", "compression": "zlib"}
        tifffile.imwrite(path, rgb, **layout)
        if threads > 1:  # and nor does a level at low power
            tifffile.imwrite(path, rgb[8::16, 8::16], append=True, subfiletype=1, **layout)
        with open_slide(path, 0.47) as opened:
            assert bool(opened.slide.coarse) == (threads > 1)
        found.append(from_file(path, Stain.HE, 0.47, threads=threads, outlines=True).nuclei)
    assert len(found[0].kind) > 1000
    assert same_cells(*found)


def test_nuclei_on_the_borders_of_blocks_count_once(data, monkeypatch):
    rgb = section(data, "TT", "TI")
    whole = Network()(rgb).nuclei().xy_um
    monkeypatch.setattr(tiling, "BLOCK_WINDOWS", 2)
    cut = analysed(rgb, every_nucleus=True).nuclei.xy_um
    assert len(cut) == pytest.approx(len(whole), rel=0.005)
    assert np.mean(KDTree(whole).query(cut)[0] <= 1) > 0.99
    assert not KDTree(cut).query_pairs(1)


def test_only_needed_blocks_are_searched_and_asking_for_more_changes_no_feature(data, drawn):
    stroma = np.tile(cv2.cvtColor(section(data, "S")[..., 0], cv2.COLOR_GRAY2RGB), (2, 2, 1))
    rgb = np.hstack([drawn[:1024, :1024], np.full((1024, 1024, 3), 245, "u1"), stroma])
    needed, every = analysed(rgb, Stain.CD3), analysed(rgb, Stain.CD3, every_nucleus=True)
    assert not needed.searched[:, 8:].any()
    assert every.searched[:, 16:].all()
    assert summarised(needed) == summarised(every)
    assert len(summarised(needed).squares) == 4


def test_mucosa_beside_stroma_is_searched_only_on_request_and_then_each_nucleus_counts_once(data):
    rgb = section(data, "MSSS", "MMST")
    drawn = [pathology.Polygon((np.array([[960.0, 448], [1024, 448], [1024, 512], [960, 512]]),))]
    needed, every = (analysed(rgb, outline=drawn, every_nucleus=x) for x in (False, True))
    assert needed.searched[:, :4].mean() < 0.3
    assert needed.searched[:4, 5:8].all()
    assert summarised(needed) == summarised(every)
    whole = Network()(rgb).nuclei().xy_um
    assert len(every.nuclei.kind) == pytest.approx(len(whole), rel=0.005)
    assert not KDTree(every.nuclei.xy_um).query_pairs(1)


def test_glass_that_is_even_at_low_power_is_never_read(drawn):
    class Watched(Picture):
        def read(self, x, y, width, height):
            lefts.append(x)
            return super().read(x, y, width, height)

    lefts, rgb = [], np.pad(drawn[:512, :512], ((0, 0), (0, 4096), (0, 0)), constant_values=240)
    coarse = Picture(cv2.resize(rgb, None, None, 1 / 16, 1 / 16, cv2.INTER_AREA), (8, 8))
    found = pathology.analyse(Watched(rgb, (0.5, 0.5), coarse=coarse), Stain.CD3)
    assert set(lefts) == {0}
    assert same_cells(found.nuclei, analysed(rgb, Stain.CD3).nuclei)


@pytest.mark.parametrize("spacing_um", [0.12, 0.25, 0.43, 0.58])
def test_positions_are_in_micrometres_whatever_the_spacing(drawn, spacing_um):
    picture, side = Image.fromarray(drawn[400:980, :580]), round(290 / spacing_um)
    other = picture.resize((side, side), Image.Resampling.LANCZOS)
    found = (
        analysed(np.asarray(each), Stain.CD3, 290 / each.width, every_nucleus=True).nuclei
        for each in (picture, other)
    )
    immune = [each.xy_um[each.kind == Kind.IMMUNE] for each in found]
    assert len(immune[0]) > 20
    assert np.mean(KDTree(immune[0]).query(immune[1])[0] <= 1) > 0.85


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (129, 128), (257, 5)])
@pytest.mark.parametrize("spacing_um", [0.11, 0.5, 0.6])
def test_a_sliver_of_a_picture_is_no_error(drawn, size, spacing_um):
    found = analysed(drawn[: size[0], : size[1]], Stain.CD3, spacing_um, outlines=True)
    assert features(found).morisita.value is None


def test_on_cd3_the_bed_falls_back_on_the_nuclei(drawn, monkeypatch):
    stroma = np.eye(len(Tissue), dtype="f4")[Tissue.STROMA_OR_MUSCLE]
    monkeypatch.setattr(TissueNetwork, "__call__", lambda _, windows: stroma)
    found = analysed(drawn[:768, :768], Stain.CD3)
    assert found.regions.bed.mean() > 0.7
    assert "nuclei alone" in found.notes[0]


def test_he_that_is_called_cd3_gives_no_feature_and_says_why(data):
    found = analysed(section(data, "TI"), Stain.CD3, every_nucleus=True)
    assert np.mean(found.nuclei.kind == Kind.IMMUNE) < 0.01
    assert "looks like H&E, not CD3" in features(found).missing["tissue_cd3_density_centre"]


def test_a_brown_slide_is_not_passed_off_as_he(drawn):
    with pytest.raises(SlideError, match="stained brown"):
        analysed(drawn[400:900, :500], Stain.HE)


def test_bernsens_threshold_worked_by_hand():
    row = np.array([[10, 17, 18, 25] + [10] * 100 + [24]], np.uint8)
    assert np.flatnonzero(bernsen(row)).tolist() == [2, 3]


def test_the_classical_detector_finds_the_brown_cells_and_the_nests(drawn):
    rgb = drawn[:600, :600]
    found = analysed(rgb, Stain.CD3, detector=Detector.CLASSICAL, outlines=True).nuclei
    brown = (rgb[..., 0] > rgb[..., 2] + 15.0).astype("u1")
    count, _, _, centres = cv2.connectedComponentsWithStats(brown)
    distances_um, _ = KDTree(found.xy_um[found.kind == Kind.IMMUNE]).query(centres[1:] / 2)
    assert count > 20
    assert np.mean(distances_um < 4) > 0.85
    assert len(found.corner_counts) == len(found.kind)
    in_nest = cv2.medianBlur(rgb[..., 0].copy(), 41) < 195
    x, y = (2 * found.xy_um).astype(int).T
    assert in_nest[y, x][found.kind == Kind.TUMOUR].mean() > 0.9
    with pytest.raises(SlideError, match="not H&E"):
        analysed(rgb, Stain.HE, detector=Detector.CLASSICAL)


@pytest.mark.parametrize(
    ("spacing_um", "cause"),
    [(None, "no pixel spacing"), (0.7, "0.7 µm"), (0, "0 µm"), (float("nan"), "nan µm")],
)
def test_a_picture_without_a_usable_scale_is_refused_by_name(tmp_path, spacing_um, cause):
    Image.new("RGB", (64, 64), "white").save(tmp_path / "glass.png")
    with pytest.raises(SlideError, match=f"glass.png.*{cause}"):
        from_file(tmp_path / "glass.png", Stain.HE, spacing_um)


@pytest.mark.parametrize(
    ("texts", "stain"),
    [
        (["hematoxylin stain, water soluble eosin stain"], Stain.HE),
        (["hematoxylin stain, anti-CD3 antibody"], Stain.CD3),
        (["", "Block A2 H&E"], Stain.HE),
        (["hematoxylin stain", "A2_CD8"], Stain.CD8),
        (["CD34", "H&E"], None),
        (["CD3 / CD8 double stain"], None),
        (["the tumour", "PAS"], None),
    ],
)
def test_stains_are_recognised_by_name(texts, stain):
    assert stain_named(*texts) is stain


def test_of_a_nucleus_that_two_blocks_saw_the_wanted_copy_stays_with_its_outline():
    xy = np.array([[511.75, 9], [100, 9], [101, 9], [512.25, 9]])
    corners, counts = np.arange(26.0).reshape(-1, 2), np.array([4, 3, 3, 3])
    cells = Cells(xy, np.arange(4), corners_um=corners, corner_counts=counts)
    wanted = np.arange(16)[None] >= 8
    searches = 1 + wanted
    kept = cells.without(tiling.seen_twice(xy, searches, wanted))
    assert kept.kind.tolist() == [1, 2, 3]
    assert [x.tolist() for x in kept.outlines()] == [x.tolist() for x in cells.outlines()][1:]
    assert tiling.seen_twice(xy, searches, ~wanted).tolist() == [3]
    assert not len(tiling.seen_twice(xy, np.ones_like(searches), wanted))
