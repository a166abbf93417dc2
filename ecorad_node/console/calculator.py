"""The what-if calculator. Its values are posted and answered, and are kept nowhere."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from fastapi import APIRouter, Response

from ecorad_node.console import apart
from ecorad_node.console.model import models_for
from ecorad_node.console.stage import read_fields
from ecorad_node.console.visit import Viewer, Visit
from ecorad_node.console.wording import stated
from nomogram import Model, Record, TableError, cells, predict
from nomogram.model import Signature
from nomogram.terms import CLINICAL_TERMS, LABELS, describe

if TYPE_CHECKING:
    from ecorad_node.result import Result

router = APIRouter()

FROM_RECORD = (*CLINICAL_TERMS, "immune_score")


def as_form(result: "Result") -> dict[str, str] | None:
    """A result's inputs, for the calculator to start from. Nothing in them names the patient."""
    record, prediction = result.clinical, result.prediction
    if not (record and record.t_stage and record.n_stage and prediction.estimate):
        return None
    values = {name: stated(record, name) for name in FROM_RECORD}
    values |= {"t_stage": f"pT{record.t_stage.value}", "n_stage": f"pN{record.n_stage.value}"}
    if prediction.signature:
        values["ecorad"] = f"{prediction.signature.score.value:.4f}"
    return values | {"model": result.provenance.model_sha256}


def features_for(signature: Signature, score: float) -> dict[str, float]:
    """The features nearest to the cohort's means that have this signature."""
    weights, means = np.array(signature.coefficients), np.array(signature.means)
    if signature.exponential and score <= 0:
        raise ValueError("must be above 0")
    wanted = math.log(score) if signature.exponential else score
    values = means + weights * (wanted - weights @ means) / (weights @ weights)
    return dict(zip(signature.features, values.tolist(), strict=True))


def _signatures(model: Model) -> dict[str, Signature]:
    return {term: each for term, each in model.signatures.items() if any(each.coefficients)}


def _read(model: Model, typed: dict[str, str]) -> tuple[Record, dict[str, str]]:
    record, errors = Record(""), {}
    for name, text in typed.items():
        try:
            if name in FROM_RECORD:
                record = replace(record, **{name: getattr(read_fields({name: text}), name)})
            elif text and name == "morisita_cd3":
                record = replace(record, morisita_cd3=cells.share(text))
            elif text:
                signature = model.signatures[name]
                low, high = min(signature.cohort_scores), max(signature.cohort_scores)
                reach = math.ceil(high - low)
                limits = math.floor(low - reach), math.ceil(high + reach)
                features = features_for(signature, cells.number(text.replace("−", "-"), *limits))
                record = replace(record, features=record.features | features)
        except TableError as error:
            errors[name] = str(error).removeprefix(f"{name}: ")
        except ValueError as error:
            errors[name] = f"{text[:60]!r} {error}."
    return record, errors


def _page(visit: Visit, checksum: str) -> Response:
    from ecorad_node.report import sentences  # slow to load

    model, *others = models_for(visit, checksum)
    names = [*CLINICAL_TERMS, *_signatures(model), *({"immune_score"} & model.terms)]
    names += ["morisita_cd3"] * bool(model.morisita or "morisita_cd3" in model.terms)
    typed = {name: visit.field(name) for name in names}
    record, errors = _read(model, typed)
    answer: dict[str, Any] = {"prediction": None}
    if visit.form and not errors:
        prediction = predict(model, record, limits=visit.console.settings.risk_limits)
        answer = {"prediction": prediction}
        if prediction.submodel:
            answer |= {
                "inputs": describe(prediction.submodel),
                "calibrated": model.submodel(prediction.submodel).calibrated_for_site,
                # A signature's share of the interval depends on the features behind it.
                "has_limits": not record.features,
                "drawing": apart.made("ecorad_node.printout.blank:nomogram_svg", model, record),
            }
    return visit.page(
        "calculator",
        422 if errors else 200,
        model=model,
        others=others,
        signatures={x: (LABELS[x], y.cohort_scores) for x, y in _signatures(model).items()},
        values=typed,
        errors=errors,
        sentences=sentences,
        **answer,
    )


@router.get("/what-if")
def calculator(visit: Viewer, model: str = "") -> Response:
    return _page(visit, model)


@router.post("/what-if")
def calculate(visit: Viewer) -> Response:
    return _page(visit, visit.field("model"))
