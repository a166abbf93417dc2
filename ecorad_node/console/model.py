"""The model card, with the site's patients beside the training cohort."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from fastapi import APIRouter, Response

from ecorad_node.console import apart
from ecorad_node.console.downloads import PDF, attachment
from ecorad_node.console.drift import drift_of
from ecorad_node.console.visit import Viewer, Visit
from ecorad_node.errors import NotFoundError
from ecorad_node.store import site
from nomogram import Model, load_model
from nomogram.model import Submodel
from nomogram.prediction import Interval
from nomogram.terms import LABELS, describe

router = APIRouter()

# The step that a hazard ratio is given for. A signature's is 1.
STEPS = {
    "t_stage": (1, "a category"),
    "n_stage": (1, "a category"),
    "age": (10, "10 years"),
    "immune_score": (0.1, "10 points"),
    "morisita_cd3": (0.1, "0.1"),
}

_load = lru_cache(maxsize=8)(load_model)  # a kept model's name is its checksum


@dataclass(frozen=True)
class Effects:
    inputs: str
    submodel: Submodel
    hazard_ratios: dict[str, Interval]


def models_for(visit: Visit, checksum: str) -> list[Model]:
    """The one asked for, or else the node's own, and then the others that its rules name."""
    settings, folder = site.published(visit.folder), visit.folder.models
    names = [settings.model_for(rule) for rule in (None, *settings.rules)]
    if checksum:
        names.insert(0, Path(f"{checksum}.json"))
        if not (re.fullmatch("[0-9a-f]{64}", checksum) and (folder / str(names[0])).exists()):
            raise NotFoundError("The node has no such model.")
    found = (_load(name and folder / name) for name in names)
    return list({each.checksum: each for each in found}.values())


def _effects(submodel: Submodel) -> Effects:
    steps = [STEPS[term][0] if term in STEPS else 1 for term in submodel.terms]
    logs = submodel.all_fits[0] * steps
    ratios = np.exp([logs[0], *np.quantile(logs[1:], [0.025, 0.975], axis=0)]).T
    intervals = {x: Interval(*y) for x, y in zip(submodel.terms, ratios.tolist(), strict=True)}
    return Effects(describe(submodel.name), submodel, intervals)


@router.get("/model")
def model_card(visit: Viewer, model: str = "") -> Response:
    from ecorad_node.report import sentences  # slow to load

    shown, *others = models_for(visit, model)
    with visit.folder.reading() as db:
        drift = drift_of(db, shown)
    visit.note("saw model card")
    terms = dict.fromkeys(term for each in shown.submodels for term in each.terms)
    return visit.page(
        "model",
        model=shown,
        others=others,
        effects=list(map(_effects, shown.submodels)),
        terms={x: (LABELS[x], STEPS[x][1] if x in STEPS else "1") for x in terms},
        limits=visit.console.settings.risk_limits,
        drift=drift,
        sentences=sentences,
    )


@router.get("/model/nomogram.pdf")
def blank_nomogram(visit: Viewer, model: str = "") -> Response:
    arguments = models_for(visit, model)[0], visit.console.settings.paper
    content = apart.made("ecorad_node.printout.blank:blank_nomogram", *arguments)
    return attachment(content, "ecorad-nomogram.pdf", PDF)
