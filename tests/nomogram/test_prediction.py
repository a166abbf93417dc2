import json
import math
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ecorad
from nomogram import ModelError, RiskLimits, load_model, predict, read_records
from nomogram.model import survival
from nomogram.model_file import BUNDLED
from nomogram.prediction import predict_all

MODEL = load_model()
K = dict.fromkeys(ecorad.FEATURE_NAMES, 2.5)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "one.csv"

    def read(**cells):
        cells = {"patient_id": "A", "t_stage": "pT3", "n_stage": "pN1", "age": "60"} | cells
        path.write_text(f"{','.join(cells)}\n{','.join(cells.values())}\n")
        return replace(read_records(path, features=ecorad.FEATURE_NAMES)[0], features=K)

    return read


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"m_stage": "pM1a"}, "metastasis"),
        ({"stage": "IVB"}, "stage IV"),
        ({"stage": "4"}, "stage IV"),
        ({"stage": "0"}, "stage 0"),
        ({"t_stage": "ypT3"}, "neoadjuvant"),
        ({"n_stage": "ypN0"}, "neoadjuvant"),
        ({"stage": "yp stage II"}, "neoadjuvant"),
        ({"t_stage": "rpT2"}, "recurrence"),
        ({"t_stage": "cT3"}, "clinical stage"),
        ({"n_stage": "cN1"}, "clinical stage"),
        ({"t_stage": "pTis"}, "not an invasive"),
        ({"t_stage": "0"}, "not an invasive"),
        ({"t_stage": "TX"}, "not assessed"),
        ({"n_stage": "pNx"}, "not assessed"),
        ({"t_stage": "pT3(m)"}, "several primary"),
        ({"neoadjuvant": "Yes"}, "neoadjuvant"),
        ({"Neo-Adjuvant": "CRT"}, "neoadjuvant"),
        ({"MSTAGE": "1"}, "metastasis"),
        ({"exclusion": "Lynch syndrome"}, "Lynch"),
        ({"site": "stomach"}, "outside the colon"),
        ({"site": "C18.1"}, "outside the colon"),
        ({"age": "12"}, "younger"),
        ({"site": "Rectum"}, "lacks neoadjuvant"),
        ({"site": "rectosigmoid junction"}, "lacks neoadjuvant"),
        ({"n_stage": "", "age": "NA"}, "lacks n_stage, age"),
    ],
)
def test_no_estimate_outside_the_population(record, cells, reason):
    prediction = predict(MODEL, record(morisita_cd3="0.3", **cells))
    assert reason in prediction.reason
    assert prediction.estimate is prediction.exploratory is prediction.risk_group is None


@pytest.mark.parametrize(
    "cells",
    [
        {"m_stage": "cM0"},
        {"site": "rectum", "neoadjuvant": "no"},
        {"site": "hepatic flexure", "exclusion": "none"},
        {"t_stage": "3", "n_stage": "pN1c", "stage": "IIIB"},
    ],
)
def test_these_spellings_change_no_estimate(record, cells):
    assert predict(MODEL, record(**cells)).estimate == predict(MODEL, record()).estimate


def test_what_is_not_stated_is_listed_as_assumed(record):
    assumed = " ".join(predict(MODEL, record(m_stage="MX")).assumptions)
    assert "M0" in assumed
    assert "No treatment before surgery" in assumed
    assert predict(MODEL, record(m_stage="M0", neoadjuvant="no")).assumptions == ()


def test_the_richest_submodel_with_all_its_inputs_is_used(record):
    assert predict(MODEL, record()).submodel == "clinical+ecorad"
    assert predict(MODEL, record(immune_score="40%")).submodel == "clinical+ecorad+immune_score"
    partial = predict(MODEL, replace(record(), features=dict(list(K.items())[1:])))
    assert partial.submodel == "clinical"
    assert "k_sd_0 is missing" in partial.notes[0]


def test_the_morisita_term_has_the_published_ratio_and_keeps_the_mean_hazard(record):
    low, high = (predict(MODEL, record(morisita_cd3=x)) for x in ("0.2", "0.8"))
    assert low.estimate == high.estimate
    assert low.risk_group == high.risk_group

    def relative_hazard(each):
        return math.log(each.exploratory.survival_60.value) / math.log(
            each.estimate.survival_60.value
        )

    assert relative_hazard(low) / relative_hazard(high) == pytest.approx(1.8)
    assert 0.773 * relative_hazard(low) + 0.227 * relative_hazard(high) == pytest.approx(1)


def test_an_index_near_the_limit_is_weighted_and_widens_the_interval(record):
    below = predict(MODEL, record(morisita_cd3="0.49"), morisita_share_high=0.47)
    above = predict(MODEL, record(morisita_cd3="0.51"), morisita_share_high=0.53)
    cohort_based, at_36 = below.estimate.survival_36, below.exploratory.survival_36
    assert 0 < above.exploratory.survival_36.value - at_36.value < 0.01
    assert at_36.high - at_36.low > 1.1 * (cohort_based.high - cohort_based.low)


def test_the_morisita_term_is_not_added_to_the_immune_score(record):
    prediction = predict(MODEL, record(morisita_cd3="0.2", immune_score="0.4"))
    assert prediction.exploratory is None
    assert "immune score" in prediction.notes[0]


def test_a_sites_own_immune_score_enters_only_the_exploratory_estimate(record):
    found = predict(MODEL, record(morisita_cd3="0.2"), site_immune_score=0.4)
    assert found.estimate == predict(MODEL, record()).estimate
    assert found.exploratory == predict(MODEL, record(immune_score="0.4")).estimate
    assert found.exploratory_term == "immune_score"
    assert predict(MODEL, record(immune_score="0.9"), site_immune_score=0.4).exploratory is None


def test_many_patients_at_once_get_what_each_gets_alone(record, monkeypatch):
    monkeypatch.setattr("nomogram.prediction.AT_ONCE", 2)
    kinds = [{}, {"morisita_cd3": "0.2"}, {"morisita_cd3": "0.8"}, {"immune_score": "0.4"}]
    kinds += [{"m_stage": "M1"}, {"m_stage": "M0"}, {"t_stage": "cT3"}, {"n_stage": ""}]
    records = [
        replace(record(age=age, **cells), features=features)
        for age, features in (("50", K), ("60", {}), ("70", dict.fromkeys(K, 4.0)), ("80", K))
        for cells in kinds
    ]

    def rounded(found):
        return json.loads(json.dumps(asdict(found)), parse_float=lambda x: round(float(x), 9))

    for metastatic in (False, True):
        together = predict_all(MODEL, records, metastatic=metastatic)
        alone = [predict(MODEL, each, metastatic=metastatic) for each in records]
        assert list(map(rounded, together)) == list(map(rounded, alone))


def test_the_limits_are_quantiles_of_the_bootstrap_rounds(record):
    terms = {"t_stage": 3, "n_stage": 1, "age": 60}
    clinical = MODEL.submodel("clinical")
    rounds = survival(clinical.all_fits[2][:, 0], clinical.linear_predictor(terms, slice(None)))
    found = predict(MODEL, replace(record(), features={})).estimate.survival_36
    assert [found.low, found.high] == pytest.approx(np.quantile(rounds[1:], [0.025, 0.975]))


@given(t=st.integers(1, 3), n=st.integers(0, 1), age=st.integers(18, 100))
def test_survival_falls_with_time_and_stage_and_lies_in_its_interval(record, t, n, age):
    def estimate(t, n):
        return predict(MODEL, record(t_stage=str(t), n_stage=str(n), age=str(age))).estimate

    at_36, at_60 = estimate(t, n).survival_36, estimate(t, n).survival_60
    assert 0 < at_60.value < at_36.value < 1
    assert at_36.low < at_36.value < at_36.high
    assert estimate(t + 1, n).survival_36.value < at_36.value
    assert estimate(t, n + 1).survival_36.value < at_36.value


@pytest.mark.parametrize(
    ("survival", "group"),
    [(0.901, "low"), (0.9, "intermediate"), (0.751, "intermediate"), (0.75, "high")],
)
def test_risk_groups_begin_at_their_limits(survival, group):
    assert RiskLimits().group(survival) == group


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda model: model.update(format=3), "model format 3"),
        (lambda model: model.pop("submodels"), "submodels"),
        (
            lambda model: model["signatures"]["ecorad"]["coefficients"].pop(),
            "one number for each feature",
        ),
        (lambda model: model["submodels"][0]["fit"].update(hazards=[0.2, 0.1]), "cumulative"),
        (lambda model: model["submodels"][0]["resampled"].pop(), "bootstrap rounds"),
        (lambda model: model.update(signatures={}), "needs a signature"),
        (lambda model: model["submodels"].reverse(), "clinical terms alone"),
    ],
)
def test_a_spoilt_model_file_is_refused(tmp_path, spoil, cause):
    content = json.loads(BUNDLED.read_text())
    spoil(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(ModelError, match=f"model.json.*{cause}"):
        load_model(tmp_path / "model.json")
