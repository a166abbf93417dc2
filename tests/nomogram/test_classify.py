import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from nomogram import TableError
from nomogram.classify import forest
from nomogram.classify.consensus import consensus
from nomogram.classify.pipelines import aucs, by_mrmr, by_rank_sum, compare, judge_winner
from nomogram.classify.table import read_labelled
from tests.support.cohorts import K, patients, write

LABEL = np.arange(120) % 3 == 0


def noise(columns, seed=0):
    return np.random.default_rng(seed).normal(size=(120, columns))


def test_with_random_labels_nothing_is_found(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # each worker would load the libraries again
    # Selecting among so many features outside the folds would give an AUC of about 0.8.
    found = [compare(noise(300, seed), LABEL, 5, 2, seed).scores for seed in range(4)]
    assert np.mean([aucs(each, LABEL) for each in found], axis=(0, 2)) == pytest.approx(
        0.5, abs=0.07
    )
    winners = [judge_winner(each, LABEL, 0) for each in found]
    assert np.mean([each.auc for each in winners]) == pytest.approx(0.5, abs=0.05)
    assert all(each.limits[0] < 0.5 for each in winners)


def test_the_winner_of_many_coin_tosses_is_not_flattered():
    scores = np.random.default_rng(0).normal(size=(200, 1, 120))
    assert aucs(scores, LABEL).max() > 0.63
    assert judge_winner(scores, LABEL, 0).auc == pytest.approx(0.5, abs=0.06)


def test_aucs_and_rank_sums_are_the_libraries():
    x = (noise(8) + LABEL[:, None] * np.linspace(-1, 0.6, 8)).round()
    assert aucs(x.T, LABEL) == pytest.approx([roc_auc_score(LABEL, each) for each in x.T])
    p = mannwhitneyu(x[LABEL], x[~LABEL], use_continuity=False).pvalue
    assert by_rank_sum(x, LABEL, 8, 0).tolist() == np.argsort(p).tolist()


def test_the_forest_is_scikit_learns():
    x, new = (noise(9) + LABEL[:, None] * np.linspace(0, 1, 9)).round(), noise(9, 1)
    theirs = RandomForestClassifier(
        50, min_samples_leaf=3, class_weight="balanced", random_state=7
    ).fit(x, LABEL)
    assert forest.importances(x, LABEL, 7) / 50 == pytest.approx(theirs.feature_importances_)
    assert forest.chance_of_yes(x, LABEL, new, 7) == pytest.approx(theirs.predict_proba(new)[:, 1])


def test_mrmr_passes_over_a_copy_of_what_it_has():
    x = noise(4)
    x[:, [0, 2]] += LABEL[:, None] * [1.6, 1.3]
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    assert set(by_rank_sum(x, LABEL, 2, 0)) == {0, 1}
    assert by_mrmr(x, LABEL, 2, 0)[1] == 2


def test_consensus_finds_three_separate_groups():
    group = np.arange(120) % 3
    found = consensus(0.1 * noise(3) + np.eye(3)[group], 0)
    assert found.ambiguous[3] == 0
    assert len(set(zip(found.clusters, group[found.order], strict=True))) == 3
    np.testing.assert_array_equal(found.matrix, found.clusters[:, None] == found.clusters)


def test_labels_are_read_as_people_write_them_and_never_predict_themselves(tmp_path):
    words = np.where(LABEL, "MSI", "mss").astype(object)
    words[1] = "unknown"
    path = write(tmp_path / "t.csv", patients(120) | {"Status": words, "tissue_flag": 1 * LABEL})
    found = read_labelled(path, "status", "msi")
    assert found.label.tolist() == np.delete(LABEL, 1).tolist()
    assert list(read_labelled(path, "Tissue Flag").features) == list(K)
    for arguments, cause in (
        (("status",), "--positive"),
        (("t_stage", "3"), "one other value"),
        (("absent",), "no column named absent"),
        (("os_event", None, ["diversity"]), "no usable feature"),
    ):
        with pytest.raises(TableError, match=cause):
            read_labelled(path, *arguments)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"status": [1] * 9 + [0] * 111}, "9 patients are yes and 111 are no"),
        (dict.fromkeys(K, [2] * 120), "Dropped as constant"),
    ],
)
def test_a_table_that_cannot_bear_a_classifier_is_refused(tmp_path, columns, cause):
    path = write(tmp_path / "t.csv", patients(120) | {"status": 1 * LABEL} | columns)
    with pytest.raises(TableError, match=cause):
        read_labelled(path, "status")


def test_the_label_is_not_among_what_is_adjusted_for(tmp_path):
    columns = patients(120) | {"n_stage": 1 * LABEL, "grade": ["high", "low"] * 60}
    found = read_labelled(write(tmp_path / "t.csv", columns), "n_stage", covariates=["grade"])
    assert list(found.clinical) == ["T", "age", "grade: low"]
