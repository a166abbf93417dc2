import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pathology
from nomogram.rows import column_key
from pathology import SlideError, Stain, Summary, reference
from pathology.features import percentile
from tests.support.slides import marker_summary

BUNDLED = pathology.bundled_reference()
COHORT = [
    [marker_summary(Stain.CD3, 10 * i, 20 * i), marker_summary(Stain.CD8, i, 2 * i)]
    for i in range(1, 21)
]


def pooled(*summaries, site=BUNDLED):
    return pathology.pool(summaries, site)


def test_tissue_ratios_worked_by_hand():
    areas = {"tumour": 6, "stroma_or_muscle": 9, "inflammation": 3, "necrosis_or_mucus": 2}
    more = {"fat": 50, "normal_mucosa": 7, "tumour_in_bed": 6, "stroma_in_bed": 2}
    slide = replace(marker_summary(Stain.HE, 1, 1), tallies=((),) * 7)
    found = pooled(replace(slide, areas_mm2=slide.areas_mm2 | areas | more))[Stain.HE].features
    assert {name: value for name, value in found.items() if name.endswith("_ratio")} == {
        "tissue_tumour_ratio": 0.3,
        "tissue_stroma_or_muscle_ratio": 0.45,
        "tissue_inflammation_ratio": 0.15,
        "tissue_necrosis_or_mucus_ratio": 0.1,
        "tissue_stroma_tumour_ratio": 0.6,
        "tissue_bed_stroma_tumour_ratio": 0.25,
        "tissue_necrosis_tumour_ratio": 0.25,
    }


def test_slides_pool_their_squares_and_areas_and_an_unusable_one_adds_nothing():
    small, large = marker_summary(Stain.CD3, 100, 0), marker_summary(Stain.CD3, 100, 40, 3)
    empty = Summary(Stain.CD3, {"centre": 9, "margin": 9}, unusable="No tumour bed was found.")
    assert "needs 5 squares" in pooled(small)[Stain.CD3].missing["morisita_cd3"]
    found = pooled(small, empty, large)[Stain.CD3]
    assert found == pooled(large, small, empty)[Stain.CD3]
    # Shares of 1/6 each, and twice (0, 1, 2) / 6.
    assert found.features["morisita_cd3"] == found.morisita.value == pytest.approx(0.75)
    assert found.features["tissue_cd3_density_centre"] == 50
    assert found.features["tissue_cd3_density_margin"] == 10
    assert found.notes == ("A slide is left out. No tumour bed was found.",)


def test_without_tumour_every_feature_is_missing_and_names_stay_distinct():
    found = pooled(*(Summary(each, {}, unusable="No tumour.") for each in Stain)).values()
    names = [name for each in found for name in each.features]
    assert len({column_key(name) for name in names}) == len(names) > 455
    for each in found:
        assert set(each.features.values()) == {None}
        assert each.missing == dict.fromkeys(each.features, "No tumour.")


@given(st.lists(st.integers(0, 9), min_size=1), st.integers(-1, 10))
def test_percentiles_are_scipys(cohort, value):
    from scipy.stats import percentileofscore

    assert percentile(value, cohort) == pytest.approx(
        percentileofscore(cohort, value, "mean") / 100
    )


def test_the_immune_score_worked_by_hand(tmp_path):
    (tmp_path / "site.json").write_bytes(pathology.fit_reference(COHORT)[0].to_json())
    site = pathology.load_reference(tmp_path / "site.json")
    cd3, cd8 = marker_summary(Stain.CD3, 55, 999), marker_summary(Stain.CD8, 0, 20)
    found = pooled(cd3, cd8, site=site)[Stain.CD3].features[pathology.IMMUNE_SCORE]
    assert found == pytest.approx((5 + 20 + 0 + 9.5) / 20 / 4)
    assert "CD8 density" in pooled(cd3, site=site)[Stain.CD3].missing[pathology.IMMUNE_SCORE]
    assert pathology.IMMUNE_SCORE not in pooled(cd3, cd8)[Stain.CD3].features


def test_a_small_cohort_gives_no_reference():
    with pytest.raises(SlideError, match="needs 20 patients"):
        pathology.fit_reference(COHORT[1:])


def test_a_definition_changes_with_what_its_group_rests_on(monkeypatch):
    before = pathology.feature_definitions()

    def changed(site=None):
        return {k for k, v in pathology.feature_definitions(site).items() if v != before[k]}

    assert changed(replace(BUNDLED, phenotypes={"a": (1,)})) == {"phenotype"}
    assert changed(replace(BUNDLED, intensity_ranges=((0, 9), (0, 9)))) == {"diversity"}
    assert changed(pathology.fit_reference(COHORT)[0]) == {"tissue"}
    monkeypatch.setattr(reference, "tissue_checksum", lambda: "another")
    assert changed() == {"tissue", "phenotype", "diversity", "morisita"}


@pytest.mark.parametrize(
    "change",
    [
        {"format": 2},
        {"phenotypes": {"a": [1], "b": [1]}},
        {"phenotypes": {"a_b": [0.1] * 10, "ab": [0.1] * 10}},
        {"phenotypes": None},
        {"intensity_ranges": [[9, 9], [0, 9]]},
        {"intensity_ranges": [[0, float("nan")], [0, 9]]},
        {"densities": {"tissue_cd3_density_centre": [1]}},
        {"measured_by": "slides-1"},
    ],
)
def test_a_faulty_or_stale_reference_is_refused_by_name(tmp_path, change):
    content = json.loads(pathology.fit_reference(COHORT)[0].to_json()) | change
    (tmp_path / "site.json").write_text(json.dumps(content))
    with pytest.raises(SlideError, match=r"site\.json: "):
        pathology.load_reference(tmp_path / "site.json")
