from dataclasses import replace

import numpy as np
import pytest

from nomogram import NomogramError, load_model, predict, read_records
from nomogram.cohort import read_cohort
from nomogram.recalibration import recalibrate
from nomogram.recipe import Options, train
from nomogram.report.optimism import optimism
from nomogram.report.scored import score
from nomogram.report.verdict import verdict
from nomogram.stats.internal import judge_features
from nomogram.stats.regression import log_hazard_ratios
from tests.support.cohorts import K, columns_of, patients, write
from tests.support.tools import r


@pytest.fixture
def fit(tmp_path):
    def run(columns, rounds=3, **options):
        cohort = read_cohort([write(tmp_path / "cohort.csv", columns)])
        return train(cohort, Options(rounds=rounds, **options), name="test")

    return run


def test_the_seed_alone_decides_the_model(fit):
    columns = patients(150)
    assert fit(columns, 8).model.content == fit(columns, 8).model.content
    assert fit(columns, 8).model.content != fit(columns, 8, seed=1).model.content


def test_slide_groups_get_signatures_and_the_morisita_index_is_fitted(fit, tmp_path):
    effects = {K[0]: 0.5, "tissue_stroma": 2, "tissue_fat": 0, "morisita_cd3": -1, "avg_sd_0": 0}
    columns = patients(400, effects=effects) | {"Tissue Flat": np.ones(400)}
    columns["tissue_rare"] = [1, 2] + [""] * 398
    training = fit(columns)
    model = training.model
    assert model.signatures["tissue"].features == ["tissue_stroma", "tissue_fat"]
    assert model.signatures["tissue"].coefficients[0] > 1
    assert (len(model.submodels), model.morisita) == (8, None)
    assert training.notes == [
        "Dropped as constant: tissue_flat.",
        "Dropped as over 20% blank: tissue_rare.",
    ]
    record = read_records(tmp_path / "cohort.csv", features=model.features)[0]
    prediction = predict(model, record)
    assert (prediction.submodel, prediction.exploratory) == (
        "clinical+ecorad+tissue+morisita_cd3",
        None,
    )
    expected = model.submodels[-1].linear_predictor(training.cohort.values(model))[0]
    assert prediction.estimate.linear_predictor == pytest.approx(expected)
    without_ct = replace(record, features={"tissue_stroma": 0.5, "tissue_fat": 0.5})
    assert predict(model, without_ct).submodel == "clinical+tissue+morisita_cd3"


def test_a_comparison_set_enters_only_if_asked_for_or_alone(fit):
    columns = patients(150, effects={"pyradiomics_a": 2})
    assert set(fit(columns).model.signatures) == {"ecorad"}
    assert set(fit(columns, groups=["pyradiomics"]).model.signatures) == {"pyradiomics"}
    assert set(fit({x: y for x, y in columns.items() if x not in K}).model.signatures) == {
        "pyradiomics"
    }


def test_a_score_that_few_patients_have_costs_only_its_submodels(fit):
    training = fit(patients(200) | {"morisita_cd3": [0.2, 0.7] * 5 + [""] * 190})
    assert [each.name for each in training.model.submodels] == ["clinical", "clinical+ecorad"]
    assert "No submodel has Morisita-Horn index: its 10 patients" in training.notes[0]
    assert training.model.morisita


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"patient_id": ["A", "B"] * 75}, "row 4.*'A' is also in .*row 2"),
        ({"patient_id": list(range(75)) * 2, "issuer": [""] * 75 + ["N"] * 75}, "is also in"),
        ({"os_event": [1] * 19 + [0] * 131}, "19 deaths are too few .* takes 20"),
        (dict.fromkeys(K, [2] * 150), "no usable feature"),
        (dict.fromkeys(K, [""] * 150), "no usable feature"),
        ({"os_months": [10, 50] * 75}, "follow-up ends at 50"),
        ({"stage": ["IV"] * 150}, "no patient can be used.*metastasis"),
        ({K[1]: [0] * 150}, "outside the range 1 to 5"),
        ({"tissue_area": ["1,250"] * 150}, "decimals or thousands"),
        ({"definition_ecorad": ["ecorad-k/1, size 6", ""] * 75}, "features do not match"),
    ],
)
def test_a_table_that_cannot_bear_a_model_is_refused(fit, change, cause):
    with pytest.raises(NomogramError, match=f"cohort.csv.*{cause}"):
        fit(patients(150) | change)


def test_an_empty_signature_is_not_reported_as_a_score(fit, tmp_path):
    training = fit(patients(150), penalty=5)
    assert "kept none" in training.notes[0]
    prediction = predict(training.model, read_records(tmp_path / "cohort.csv", features=K)[0])
    assert prediction.estimate
    assert prediction.signature is None


def test_namesakes_of_two_issuers_are_two_patients(fit):
    columns = patients(150) | {"patient_id": list(range(75)) * 2, "issuer": ["S"] * 75 + ["N"] * 75}
    assert fit(columns).model.submodels[0].patients == 150


def test_with_shuffled_outcomes_nothing_is_found(fit, data):
    columns, figures, apparent = columns_of(data / "cohort/temporal.csv"), [], []
    del columns["immune_score"]
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(248)
        shuffled = columns | {name: columns[name][order] for name in ("os_months", "os_event")}
        training = fit(shuffled, 40)
        cohort, scored = training.cohort, score(training.model, training.cohort)
        rows = list(optimism(training, scored))[-1].rows
        judged = judge_features(
            cohort.matrix(training.model.features), cohort.months, cohort.died, 0
        )
        figures.append(
            [judged.cross_validated, *(x for z in rows for x in (z[2], z[3].value, z[5]))]
        )
        apparent.append(rows[1][1])
        assert not verdict([scored], training)[0].startswith("Yes")
    assert np.mean(figures, axis=0) == pytest.approx(0.5, abs=0.05)
    assert np.mean(apparent) > 0.55


def test_a_known_morisita_effect_is_recovered_and_covered(fit):
    truth, values, covered = -1.2, [], []
    for seed in range(100):
        training = fit(patients(200, seed, {"morisita_cd3": truth}, k=()), 80)
        cohort, submodel = training.cohort, training.model.submodels[-1]
        own, *rounds = submodel.all_fits[0][:, -1]
        columns = {term: cohort.terms[term] for term in submodel.terms}
        wald = log_hazard_ratios(columns, cohort.months, cohort.died)["morisita_cd3"].limits
        values.append(own)
        covered.append(
            [low < truth < high for low, high in (np.quantile(rounds, [0.025, 0.975]), wald)]
        )
    assert np.mean(values) == pytest.approx(truth, abs=0.12)
    assert all(0.88 <= share <= 0.99 for share in np.mean(covered, axis=0))


def test_recalibration_mends_the_external_cohort_on_held_out_folds(data):
    parent = load_model()
    found = recalibrate(parent, read_cohort([data / "cohort/external.csv"]))
    assert found.model.parent.sha256 == parent.checksum
    assert len(found.checks) == 4
    for check, new, old in zip(found.checks, found.model.submodels, parent.submodels, strict=True):
        assert (
            abs(check.predicted_after - check.observed)
            < 0.02
            < check.observed - check.predicted_before
        )
        assert check.brier_after < check.brier_before
        assert (check.slope, new.fit.coefficients) == (None, old.fit.coefficients)
        assert new.calibrated_for_site


def test_with_many_deaths_the_slope_is_refitted_as_in_r(fit, tmp_path):
    parent = fit(patients(300, effects={K[0]: 0.9, "immune_score": -1}), 20).model
    site = write(tmp_path / "site.csv", patients(400, 1, {K[0]: 0.3}, hazard=0.012))
    cohort = read_cohort([site])
    found, records = recalibrate(parent, cohort), read_records(site, features=K)[:3]
    script = """fit <- coxph(Surv(months, died) ~ lp, data.frame(x))
                c(summary(survfit(fit, data.frame(lp = x$lp[1:3])), times = 36)$surv)"""
    lp = parent.submodels[1].linear_predictor(cohort.values(parent))
    expected = r("survival", script, months=cohort.months, died=cohort.died, lp=lp)
    estimates = [predict(found.model, each).estimate.survival_36 for each in records]
    assert [each.value for each in estimates] == pytest.approx(expected, abs=1e-5)
    assert all(each.low < each.value < each.high < each.low + 0.3 for each in estimates)
    assert found.checks[1].slope < 0.7
    # The site has no immune scores, so the submodels that need one must not claim calibration.
    assert [each.calibrated_for_site for each in found.model.submodels] == [
        True,
        True,
        False,
        False,
    ]
    assert found.model.submodels[2:] == parent.submodels[2:]


def test_recalibration_refuses_few_deaths_and_a_model_that_ranks_backwards(fit, tmp_path):
    parent = fit(patients(300)).model
    for columns, cause in (
        (patients(15), "deaths are too few"),
        (patients(400, 1, {"t_stage": -0.5, "n_stage": -0.5}), "does not rank"),
        (patients(200) | {"definition_ecorad": ["k/2"] * 200}, "the model needs 'ecorad-k/1'"),
    ):
        with pytest.raises(NomogramError, match=cause):
            recalibrate(parent, read_cohort([write(tmp_path / "site.csv", columns)]))
