"""Commands that give survival estimates without a running node."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from ecorad_node.cli.node import Config, ModelOption
from ecorad_node.cli.output import REFUSED, complain, say

if TYPE_CHECKING:
    from nomogram import Prediction

ESTIMATES = ("survival_36", "survival_60")
EXPLORATORY = ("exploratory_36", "exploratory_60")
COLUMNS = (
    "patient_id",
    "submodel",
    "linear_predictor",
    *ESTIMATES,
    "risk_group",
    "reason",
    *(f"{name}_{limit}" for name in ESTIMATES for limit in ("low", "high")),
    *(f"{name}{part}" for name in ("signature", *EXPLORATORY) for part in ("", "_low", "_high")),
    "assumptions",
    "notes",
    "issuer",
)


def analyze(
    paths: Annotated[list[Path], Argument(help="DICOM files and folders.")],
    out: Annotated[Path, Option(help="Gets a folder for each patient.")],
    clinical: Annotated[Path | None, Option(help="A table with T, N and age.")] = None,
    model: ModelOption = None,
    config: Config = None,
) -> None:
    """Do the node's job on files, with no network."""
    from ecorad_node.analyze import analyze
    from ecorad_node.clinical import read_clinical
    from ecorad_node.report.sentences import conclusion
    from ecorad_node.settings import load_settings

    records = read_clinical(clinical) if clinical else []
    refused = False
    for each in analyze(paths, records, out, load_settings(config, model=model)):
        if each.outcome.result:
            say(f"{each.patient_id}: {conclusion(each.outcome.result)}")
            for line in (*each.outcome.detail, f"Written to {each.folder}"):
                say(f"  {line}")
        else:
            refused = True
            complain(f"{each.patient_id}: no result. {' '.join(each.outcome.detail)}")
    if refused:
        raise Exit(REFUSED)


def predict(
    table: Annotated[Path, Argument(help="A table with T, N, age and any features.")],
    model: ModelOption = None,
    config: Config = None,
) -> None:
    """Print a survival estimate for each row of a table, as CSV."""
    import nomogram
    from ecorad_node.settings import load_settings
    from nomogram.measured import how_measured
    from nomogram.prediction import predict_all
    from nomogram.records import REQUIRED, records_of
    from nomogram.tables import read_table
    from nomogram.writing import as_csv

    settings = load_settings(config, model=model)
    loaded, rows = nomogram.load_model(settings.model), read_table(table, REQUIRED)
    records = records_of(rows, features=loaded.features)
    how_measured(rows, (each.features for each in records)).check(loaded, str(table))
    limits, metastatic = settings.risk_limits, loaded.recipe == "paper"
    predictions = predict_all(loaded, records, limits=limits, metastatic=metastatic)
    scored = (
        {"patient_id": record.patient_id, "issuer": record.issuer, **_cells(prediction)}
        for record, prediction in zip(records, predictions, strict=True)
    )
    echo(as_csv(COLUMNS, scored), nl=False)  # as bytes, so that it is UTF-8 in any locale


def _cells(prediction: "Prediction") -> dict[str, str | None]:
    estimate, exploratory = prediction.estimate, prediction.exploratory
    if estimate is None:
        return {"reason": prediction.reason}
    intervals = dict(zip(ESTIMATES, (estimate.survival_36, estimate.survival_60), strict=True))
    if exploratory:
        intervals |= zip(
            EXPLORATORY, (exploratory.survival_36, exploratory.survival_60), strict=True
        )
    if prediction.signature:
        intervals["signature"] = prediction.signature.score
    numbers = {"linear_predictor": estimate.linear_predictor}
    for name, each in intervals.items():
        numbers |= {name: each.value, f"{name}_low": each.low, f"{name}_high": each.high}
    return {
        "submodel": prediction.submodel,
        "risk_group": prediction.risk_group,
        "assumptions": " ".join(prediction.assumptions),
        "notes": " ".join(prediction.notes),
        **{name: f"{value:.6f}" for name, value in numbers.items()},
    }
