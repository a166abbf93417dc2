"""`train`, `validate`, `recalibrate` and `classify`, and their models in the node."""

import csv
import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pytest

from ecorad_node.errors import NodeError
from ecorad_node.models import load_node_model
from nomogram import load_model
from nomogram.model_file import BUNDLED
from nomogram.stats.discrimination import concordance
from tests.support.cohorts import K, patients, read, write
from tests.support.tools import ecorad, ecorad_here

COHORTS = ("training", "temporal", "external")
RELEASED = Path(__file__).parents[1] / "nomogram/released"


@pytest.fixture(scope="module")
def paper(data, tmp_path_factory):
    out, (first, *others) = (
        tmp_path_factory.mktemp("paper"),
        (data / f"cohort/{x}.csv" for x in COHORTS),
    )
    options = ["--recipe", "paper", "--lambda", 0.03994419, "--rounds", 20, "--out", out]
    ecorad_here("train", first, *options, *(x for each in others for x in ("--validate", each)))
    return out


def predicted(*arguments):
    return list(csv.DictReader(io.StringIO(ecorad_here("predict", *arguments).stdout)))


def test_the_papers_figures_are_reproduced(paper, data):
    def column(table, name, digits, row=0):
        paths = (paper / f"tables/{i}-{x}-{table}.csv" for i, x in enumerate(COHORTS, 1))
        return [round(float(read(path)[row][name]), digits) for path in paths]

    weights = {
        x["Feature"][2:]: round(float(x["Weight"]), 4)
        for x in read(paper / "tables/signature-ecorad.csv")
    }
    assert weights == {
        "correlation_0": -0.1274,
        "energy_0": -0.0786,
        "kurtosis_1.0": -0.0480,
        "contrast_1.0": -0.2847,
        "energy_1.5": 0.1207,
        "homogeneity_2.0": 0.3116,
        "energy_2.5": -0.6104,
        "homogeneity_2.5": 0.0978,
        "entropy_2.5": 0.3363,
    }
    model = load_model(paper / "model.json")
    assert model.placements == 1
    assert model.signatures["ecorad"].cutoff == pytest.approx((0.28994 + 0.29251) / 2, abs=1e-5)
    assert model.submodels[0].fit.coefficients == pytest.approx([1.0815, 0.9601], abs=5e-5)
    assert model.submodels[1].fit.coefficients[:2] == pytest.approx([1.1357, 0.8562], abs=5e-5)
    assert round(model.submodels[1].fit.coefficients[2], 3) == 6.037
    assert column("discrimination", "C", 3, 0) == [0.755, 0.684, 0.683]
    assert column("discrimination", "C", 3, 1) == [0.813, 0.758, 0.746]
    assert column("discrimination", "Standard error", 3, 1) == [0.030, 0.030, 0.061]
    assert column("discrimination", "C", 3, 2) == [0.749, 0.683, 0.714]
    assert column("high-against-low", "Above it", 0) == [67, 78, 34]
    assert column("high-against-low", "Cox hazard ratio", 3) == [6.463, 2.742, 3.237]
    assert column("high-against-low", "Observed over expected", 3) == [6.670, 2.866, 3.342]
    assert column("high-against-low", "Log-rank χ²", 2) == [35.30, 20.27, 8.69]
    assert column("reclassification", "Value", 4)[0] / 2 == pytest.approx(0.341, abs=5e-4)

    for name, c in zip(COHORTS, (0.813, 0.758, 0.746), strict=True):
        path = data / f"cohort/{name}.csv"
        rows = predicted(path, "--model", paper / "model.json")
        months, died = np.array([(x["os_months"], x["os_event"]) for x in read(path)], float).T
        risk = np.array([row["linear_predictor"] for row in rows], float)
        assert round(concordance(risk, months, died == 1), 3) == c
    survival = [float(row[x]) for row in rows[:3] for x in ("survival_36", "survival_60")]
    assert survival == pytest.approx([0.9752, 0.9597, 0.9176, 0.8687, 0.7092, 0.5698], abs=5.1e-5)


def test_a_paper_model_gets_one_placement_and_no_stage_iv_in_the_node(paper, synthetic, tmp_path):
    model, files = paper / "model.json", (synthetic / "ct", synthetic / "outline.dcm")
    table = tmp_path / "iv.csv"
    table.write_text((synthetic / "clinical.csv").read_text().replace("M0", "M1"))
    ecorad_here("analyze", *files, "--clinical", table, "--model", model, "--out", tmp_path)
    result = json.loads((tmp_path / "SYNTHETIC-001/result.json").read_text())
    assert (
        result["ct"]["measurement"]["k"]
        == json.loads(ecorad_here("ct", *files, "--placements", 1, "--json").stdout)["k"]
    )
    assert "metastasis" in result["prediction"]["reason"]
    averaged = write(tmp_path / "means.csv", patients(5) | {K[0]: [2.25] * 5})
    assert "--placements 1" in ecorad_here("predict", averaged, "--model", model, status=2).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x["definitions"].update(ecorad="ecorad-k/1, size 6"), "size 6"),
        (lambda x: x.update(placements=9), "9 placements"),
        (lambda x: x["signatures"]["ecorad"]["features"].__setitem__(0, "k_other"), "k_other"),
        (
            lambda x: x.update(json.loads(json.dumps(x).replace('"ecorad"', '"avg"'))),
            "volume-averaged",
        ),
        (lambda x: x.update(json.loads(json.dumps(x).replace('"ecorad"', '"tissue"'))), "tissue"),
    ],
)
def test_the_node_refuses_a_model_of_other_features(tmp_path, change, cause):
    content = json.loads(BUNDLED.read_text())
    change(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(NodeError, match=f"model.json.*{cause}"):
        load_node_model(tmp_path / "model.json")


def test_serve_and_analyze_refuse_before_they_touch_anything(synthetic, tmp_path):
    (tmp_path / "model.json").write_text(BUNDLED.read_text().replace("ecorad-k/1", "ecorad-k/0"))
    (tmp_path / "node.toml").write_text('model = "model.json"')
    for command in (
        ("serve", "--data", tmp_path / "out", "--config", tmp_path / "node.toml"),
        ("analyze", synthetic, "--out", tmp_path / "out", "--model", tmp_path / "model.json"),
    ):
        assert "'ecorad-k/0'" in ecorad(*command, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_model_of_format_1_predicts_as_it_did():
    path = RELEASED / "model-1.json"
    assert predicted(RELEASED / "patients.csv", "--model", path) == read(
        RELEASED / "predictions-1.csv"
    )
    assert load_node_model(path).checksum == hashlib.sha256(path.read_bytes()).hexdigest()


def test_train_refuses_shared_patients_and_never_loses_a_model(tmp_path):
    first, out = write(tmp_path / "a.csv", patients(120)), tmp_path / "out"
    shared = write(tmp_path / "b.csv", patients(60, 1))
    message = ecorad_here("train", first, "--validate", shared, "--out", out, status=2).stderr
    assert "b.csv, row 2" in message
    assert "'S0' is also in" in message
    assert not out.exists()

    (out / "figures").mkdir(parents=True)
    for name in ("model.json", "figures/stale.svg", "figures/mine.svg"):
        (out / name).write_text("old")
    (out / ".written").write_text("figures/stale.svg\n../a.csv")
    by_size = {name: [*x, *x] for name, x in patients(120).items()} | {
        "subregion_px": [4] * 120 + [6] * 120
    }
    by_size[K[0]][120:] = [0] * 120
    ecorad_here(
        "train",
        first,
        "--rounds",
        20,
        "--sizes",
        write(tmp_path / "sizes.csv", by_size),
        "--out",
        out,
    )
    assert [each.read_text() for each in out.glob("replaced/*")] == ["old"]
    assert [x.exists() for x in (out / "figures/stale.svg", out / "figures/mine.svg", first)] == [
        0,
        1,
        1,
    ]
    four, six = read(out / "tables/square-sizes.csv")
    assert float(four["Cross-validated C"]) > 0.6 > float(six["Cross-validated C"])
    assert (
        "training report"
        in ecorad_here("validate", "bundled", first, "--out", out, status=2).stderr
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--lambda", 0], "--lambda must be from"),
        (["--name", "two\nlines"], "--name must be one line"),
        (["--features", "k,texture"], "not 'texture'"),
        (["--features", "tissue"], "no usable feature named tissue_*"),
        (["--covariate", "grade"], "no value in a column named grade"),
        (["--covariate", "ward"], "it has 120 categories"),
        (["--sizes", "halves.csv"], "a whole number of pixels"),
        (["--sizes", "others.csv"], "no K value for any patient"),
        (["--validate", "few.csv"], "few.csv: "),
        (["--out", "a.csv/out"], "it is a file, and --out needs a folder"),
    ],
)
def test_train_refuses_before_the_wait(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("nomogram.recipe.resample")
    write(tmp_path / "a.csv", patients(120) | {"ward": [f"W{i}" for i in range(120)]})
    write(tmp_path / "few.csv", patients(3, prefix="V"))
    write(tmp_path / "halves.csv", patients(3) | {"subregion_px": [4.5] * 3})
    write(tmp_path / "others.csv", patients(3, prefix="V") | {"subregion_px": [4] * 3})
    assert cause in ecorad_here("train", "a.csv", "--out", "out", *options, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_validate_gives_the_bundled_models_known_figures(data, tmp_path):
    done = ecorad_here("validate", "bundled", data / "cohort/external.csv", "--out", tmp_path)
    assert "too pessimistic" in done.stdout
    rows = read(tmp_path / "tables/1-external-discrimination.csv")[:4]
    assert [round(float(x["C"]), 3) for x in rows] == [0.676, 0.822, 0.786, 0.877]
    errors = [float(x["Standard error"]) for x in rows]
    assert errors == pytest.approx([0.056, 0.054, 0.041, 0.036], abs=1e-3)


def test_classify_finds_a_planted_feature(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    columns = patients(150, effects={"diversity_a": 5, **{f"diversity_{i}": 0 for i in range(20)}})
    columns["diversity_0"] = np.where(np.arange(150) % 10, columns["diversity_0"].astype(str), "")
    columns["Metastasis"] = np.where(columns["os_event"], "Yes", "no")
    path = write(tmp_path / "t.csv", columns)
    done = ecorad_here("classify", path, "--label", "metastasis", "--repeats", 2, "--out", tmp_path)
    assert done.stdout.startswith("Yes")
    assert len(read(tmp_path / "tables/classifiers.csv")) == 12
    odds = read(tmp_path / "tables/odds-ratios.csv")
    assert float(next(x for x in odds if x["Term"] == "diversity_a")["Adjusted low"]) > 2
    assert float(read(tmp_path / "tables/yes-against-no.csv")[0]["Cox hazard ratio low"]) > 2
    assert {x.stem for x in tmp_path.glob("figures/*.svg")} == {"roc", "consensus", "survival"}
