import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

import pathology
from ecorad_node.standalone import open_slide
from pathology import Kind, SlideError, Stain, stain_named, tiling
from pathology.nuclei import Network
from training.nuclei import score, tiles


def analysed(path, stain=None, spacing_um=None):
    with open_slide(path, spacing_um) as (slide, named):
        return pathology.analyse(slide, stain or named)


def test_detection_on_the_consep_test_set(data):
    labelled, network = tiles.consep(data, "test"), Network()
    scores = score.f_scores(labelled, [score.run(network, tile).nuclei() for tile in labelled])
    assert len(labelled) == 14
    assert scores["detection"] >= 0.73


@pytest.mark.parametrize("name", ["colon-he", "colon-cd3"])
def test_the_index_is_close_to_that_of_the_labels(data, name):
    found = analysed(data / "slides" / name)
    assert len(found.squares) == 7
    assert pathology.morisita(found.squares).value == pytest.approx(0.262, abs=0.08)


def test_a_scanners_own_format_is_read_with_its_spacing(data):
    found = analysed(data / "slides/formats/CMU-1-Small-Region.svs", Stain.HE)
    assert len(found.nuclei.kind) > 500
    assert (found.nuclei.xy_um.max(axis=0) < np.array([2220, 2967]) * 0.499).all()


def test_nuclei_on_the_borders_of_tiles_count_once(synthetic, monkeypatch):
    whole = analysed(synthetic / "slide.dcm").nuclei.xy_um
    monkeypatch.setattr(tiling, "TILE_PX", 208)
    tiled = analysed(synthetic / "slide.dcm").nuclei.xy_um
    assert len(tiled) == pytest.approx(len(whole), rel=0.005)
    assert np.mean(KDTree(whole).query(tiled)[0] <= 1) > 0.99


@pytest.mark.parametrize("spacing_um", [0.25, 0.43])
def test_positions_are_in_micrometres_whatever_the_spacing(synthetic, tmp_path, spacing_um):
    with open_slide(synthetic / "slide.dcm") as (slide, _):
        picture = Image.fromarray(slide.read(0, 0, 860, 860))
    picture.save(tmp_path / "plain.png")
    side = round(430 / spacing_um)
    picture.resize((side, side), Image.Resampling.LANCZOS).save(tmp_path / "finer.png")
    plain = analysed(tmp_path / "plain.png", Stain.CD3, 0.5).nuclei
    finer = analysed(tmp_path / "finer.png", Stain.CD3, spacing_um).nuclei
    immune = [each.xy_um[each.kind == Kind.IMMUNE] for each in (plain, finer)]
    assert len(immune[0]) > 20
    assert np.mean(KDTree(immune[0]).query(immune[1])[0] <= 1) > 0.9


def test_on_cd3_unstained_lymphocytes_are_not_immune(data):
    tile = data / "nuclei/consep/train/train_18.png"  # a lymphoid aggregate on H&E
    as_he, as_cd3 = (analysed(tile, stain, 0.25).nuclei.kind for stain in (Stain.HE, Stain.CD3))
    assert np.mean(as_he == Kind.IMMUNE) > 0.7
    assert np.mean(as_cd3 == Kind.IMMUNE) < 0.01


def test_a_brown_slide_is_not_passed_off_as_he(synthetic):
    with pytest.raises(SlideError, match="stained brown"):
        analysed(synthetic / "slide.dcm", Stain.HE)


@pytest.mark.parametrize(
    ("spacing_um", "cause"),
    [(None, "no pixel spacing"), (0.7, "0.7 µm"), (0, "0 µm"), (float("nan"), "nan µm")],
)
def test_a_picture_without_a_usable_scale_is_refused_by_name(tmp_path, spacing_um, cause):
    Image.new("RGB", (64, 64), "white").save(tmp_path / "glass.png")
    with pytest.raises(SlideError, match=f"glass.png.*{cause}"):
        analysed(tmp_path / "glass.png", Stain.HE, spacing_um)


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
