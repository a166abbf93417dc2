import base64
import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from nomogram import load_model, predict, read_records
from nomogram.cohort import read_cohort
from nomogram.recipe import Options, train
from nomogram.report.ruler import scales
from nomogram.report.scored import score
from nomogram.report.survival import ReportOptions, survival_report
from nomogram.report.verdict import verdict as verdict_of
from tests.support.cohorts import K, patients, write

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NASTY = "=<script>$x$"


def table(files, name):
    return list(csv.DictReader(io.StringIO(files[name].decode())))


def cohort(folder, name, columns):
    return read_cohort([write(folder / f"{name}.csv", columns)])


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    columns = patients(300, effects={K[0]: 0.7, "morisita_cd3": -1, f"tissue_{NASTY}": 2})
    random = np.random.default_rng(0)
    columns |= {f"reader2_{x}": np.clip(columns[x] + random.normal(0, 0.3, 300), 1, 5) for x in K}
    columns |= {"subregions": 100 * columns[K[1]], "Grade": random.choice(["low", NASTY, ""], 300)}
    found = cohort(tmp_path_factory.mktemp("report"), "site <b>", columns)
    return train(found, Options(rounds=40), name=NASTY)


@pytest.fixture(scope="module")
def report(training):
    return survival_report(training, [], ReportOptions("test", covariates=["grade"]))


def test_the_page_stands_alone_and_each_figure_is_saved_with_its_numbers(report):
    page = report[1]["report.html"].decode()
    assert not re.search(r"""(src|href)="(?!data:|#)|url\(|@import""", page)
    shown = {base64.b64decode(each) for each in re.findall(r'base64,([^"]+)', page)}
    saved = {name: content for name, content in report[1].items() if name.endswith(".svg")}
    assert shown == set(saved.values())
    assert len(shown) >= 14
    for name, content in saved.items():
        assert ElementTree.fromstring(content).tag.endswith("svg")
        assert table(report[1], name.replace(".svg", ".csv"))


def test_users_text_stays_text(report):
    page = report[1]["report.html"].decode()
    assert "&lt;script&gt;$x$" in page
    for name, content in report[1].items():
        if name.endswith(".csv"):
            cells = [cell for row in csv.reader(io.StringIO(content.decode())) for cell in row]
            assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
        else:
            assert not re.search(b"<script|<b>", content)


def test_the_optional_analyses_find_what_was_planted(report):
    verdict, files = report
    assert verdict[0].startswith("Yes")
    assert "internal validation" in verdict[2]
    readers = table(files, "tables/1-site-b-readers.csv")
    assert readers[0]["Feature"] == "EcoRad signature"
    assert all(0.95 < float(row["ICC"]) < 0.99 for row in readers)
    squares = {
        row["Feature"]: float(row["r"]) for row in table(files, "figures/1-site-b-squares.csv")
    }
    assert squares[K[1]] == 1
    assert abs(squares[K[0]]) < 0.2
    cox = {row["Term"].split(",")[0]: row for row in table(files, "tables/1-site-b-cox.csv")}
    assert float(cox["N"]["Together, imputed"]) == pytest.approx(np.exp(0.5), rel=0.2)
    assert cox["grade: low"]["After backward selection"] == ""
    assert table(files, "tables/1-site-b-single-features.csv")[0]["Feature"] == K[0]
    assert len(table(files, "tables/tripod-ai.csv")) == 27


def test_the_training_table_is_not_taken_for_a_validation(training):
    verdict, files = survival_report(training.model, [training.cohort], ReportOptions("test"))
    assert "cannot show" in verdict[0]
    assert b"Validation:" not in files["report.html"]


@pytest.mark.parametrize(
    ("columns", "headline"),
    [
        (patients(600, 1, {K[0]: -0.7}), "No: imaging makes the ranking worse"),
        (patients(16, 2, hazard=0.01), "Not shown"),
        (patients(60, 3, {}, k=()), "cannot show"),
        (patients(40, 4) | {"os_months": np.arange(40) % 30}, "C "),
        (
            patients(30, 5)
            | dict.fromkeys(["t_stage", "n_stage", *K], [2] * 30)
            | {"age": [50] * 30},
            "No",
        ),
        (patients(12, 6) | {"os_event": [1] * 12}, "C "),
    ],
    ids=["reversed", "tiny", "no images", "short follow-up", "all alike", "all dead"],
)
def test_an_awkward_cohort_still_gets_a_true_report(training, tmp_path, columns, headline):
    other = cohort(tmp_path, "other", columns)
    verdict, files = survival_report(training.model, [other], ReportOptions("test"))
    assert headline in verdict[0]
    assert not re.search(
        r"\b(nan|inf)\b", re.sub(r'base64,[^"]+', "", files["report.html"].decode())
    )
    if other.months.max() < 36:
        assert {row["Observed"] for row in table(files, "tables/1-other-calibration.csv")} == {""}


def test_a_column_is_adjusted_for_once_however_often_it_is_named(training, tmp_path):
    other = cohort(tmp_path, "other", patients(60) | {"sex": ["f", "M"] * 30})
    scored = score(training.model, other, ["Sex", "AGE", "T stage"])
    assert list(scored.clinical()) == ["T", "N", "age", "sex: male"]


def test_no_death_in_three_years_does_not_condemn_the_calibration(training, tmp_path):
    other = cohort(tmp_path, "other", patients(40) | {"os_months": 40 + np.arange(40)})
    assert "no interval to judge by" in verdict_of([score(training.model, other)], None)[-2]


def test_the_nomograms_scales_give_the_predicted_survival(data):
    model, path = load_model(), data / "cohort/training.csv"
    submodel, values = model.submodels[-1], read_cohort([path], metastatic=True).values(model)
    ranges = {term: (values[term].min(), values[term].max()) for term in submodel.terms}
    _, *terms, _, at_36, _ = scales(submodel, ranges)
    assert max(max(each.points.values()) for each in terms) == pytest.approx(100)
    for i, record in enumerate(read_records(path, features=model.features)[:20]):
        total = sum(
            np.interp(values[term][i], list(scale.points), list(scale.points.values()))
            for term, scale in zip(submodel.terms, terms, strict=True)
        )
        line = np.polyfit(list(at_36.points.values()), np.log(-np.log(list(at_36.points))), 1)
        expected = predict(model, record, metastatic=True).estimate.survival_36.value
        assert np.exp(-np.exp(np.polyval(line, total))) == pytest.approx(expected)
