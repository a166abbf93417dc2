import re
from dataclasses import asdict

import pypdfium2
import pytest

from ecorad_node.console.calculator import features_for
from ecorad_node.console.drift import compared
from ecorad_node.store import schema
from nomogram import Record, load_model, predict, read_records
from nomogram.staging import category
from tests.support.console import words

STAGE = {"t_stage": "pT3", "n_stage": "pN1", "age": "64"}


@pytest.fixture(scope="module")
def model():
    return load_model()


def test_the_calculator_gives_the_models_numbers_and_stores_nothing(node, person, model):
    client = person("viewer")
    before = [node.rows(table) for table in schema.metadata.sorted_tables]
    page = client.get("/what-if")
    answer = client.submit(page, "/what-if", **STAGE, immune_score="30%")
    stage = {"t_stage": category("T", "3"), "n_stage": category("N", "1")}
    estimate = predict(model, Record("", **stage, age=64, immune_score=0.3)).estimate
    both = estimate.survival_36, estimate.survival_60
    assert " ".join(f"{x.value:.0%} {x.low:.0%} to {x.high:.0%}" for x in both) in words(answer)
    assert f"3-year survival, %: {estimate.survival_36.value:.0%}" in answer.text  # the nomogram
    for fields, cause in (
        ({"age": ""}, "It needs age."),
        ({"age": "12"}, "younger than 18"),
        ({"ecorad": "55"}, "outside the range"),
        ({"morisita_cd3": "<b>"}, "'<b>' is not a number"),
    ):
        said = words(client.submit(page, "/what-if", **STAGE | fields))
        assert cause in said
        assert "Cohort-based" not in said
    assert client.submit(page, "/what-if", **STAGE, model="../node").status_code == 404
    assert [node.rows(table) for table in schema.metadata.sorted_tables] == before


@pytest.mark.parametrize("score", [-2.5, 0, 1.75])
def test_a_typed_signature_is_the_one_that_is_scored(model, score):
    record = Record("", features=features_for(model.signatures["ecorad"], score))
    assert predict(model, record).signature.score.value == pytest.approx(score)


def test_the_card_and_the_blank_nomogram_are_the_models(person, model):
    client = person("viewer")
    said = words(client.get("/model"))
    assert model.checksum in said
    # exp(0.596), exp(0.721) and exp(10 × 0.0239), from docs/survival-model.md
    assert re.search(r"T, N, age 405 patients, 114 deaths 1.82 .{12} 2.06 .{12} 1.27 ", said)
    assert len(pypdfium2.PdfDocument(client.get("/model/nomogram.pdf").content)) == 4


def test_drift_is_nil_on_the_training_cohort_and_finds_a_shift(data, model):
    def results(older_by=0, k_shift=0):
        for name in ("training", "temporal"):
            for record in read_records(data / f"cohort/{name}.csv", features=model.features):
                record.features["k_entropy_2.5"] += k_shift
                if (prediction := predict(model, record)).estimate:
                    yield {
                        "clinical": asdict(record) | {"age": record.age + older_by},
                        "prediction": asdict(prediction),
                        "ct": {"measurement": {"k": record.features}},
                    }

    same = compared(list(results()), model)
    assert (same.patients, len(same.comparisons), len(same.features)) == (405, 5, 7)
    for each in same.comparisons + same.features:
        assert each.site_mean == pytest.approx(each.cohort_mean, abs=1e-4)
        assert not each.differs
    shifted = list(results(older_by=8, k_shift=1))
    drift = compared(shifted, model)
    found = {each.label for each in drift.comparisons + drift.features if each.differs}
    assert found == {"EcoRad signature", "Age, years", "k_entropy_2.5"}
    assert drift.fifths[-1][1] > 2 * drift.fifths[-1][0]
    assert not any(each.differs for each in compared(shifted[:19], model).comparisons)
