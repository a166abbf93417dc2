"""How the site's newest patients compare with what a model file holds of its training cohort."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from sqlalchemy import Connection

from ecorad_node.console import standing
from ecorad_node.store.schema import cases, reports
from nomogram import Model

NEWEST, FEWEST = 500, 20
LEAST_SHIFT_SD = 0.2  # with many patients, a shift too small to matter would still be certain
LABELS = {
    "ecorad": "EcoRad signature",
    "t_stage": "T category",
    "n_stage": "N category",
    "age": "Age, years",
    "immune_score": "Immune score",
}


@dataclass(frozen=True)
class Comparison:
    """`margin` is half the 95% interval of the difference. Too few patients give none."""

    label: str
    patients: int
    cohort_mean: float
    site_mean: float
    margin: float | None
    differs: bool


@dataclass(frozen=True)
class Drift:
    """`fifths` has the cohort's and the site's share in each fifth of the cohort's signatures."""

    patients: int
    comparisons: list[Comparison]
    features: list[Comparison]
    fifths: list[tuple[float, float]]
    risk_groups: Counter[str]
    newest: int = NEWEST
    fewest: int = FEWEST


def compare(
    label: str, values: Sequence[float], mean: float, size: int, sd: float | None = None
) -> Comparison:
    """Without the cohort's `sd`, the site's stands in for it."""
    count, site_mean = len(values), float(np.mean(values))
    if count < FEWEST:
        return Comparison(label, count, mean, site_mean, None, False)
    site_sd = float(np.std(values, ddof=1))
    sd = site_sd if sd is None else sd
    margin = NormalDist().inv_cdf(0.975) * math.sqrt(site_sd**2 / count + sd**2 / size)
    differs = abs(site_mean - mean) > max(margin, LEAST_SHIFT_SD * sd, 1e-6)
    return Comparison(label, count, mean, site_mean, margin, differs)


def drift_of(db: Connection, model: Model) -> Drift:
    """Of the newest current reports, those count that hold an estimate from this model."""
    query = standing.current().with_only_columns(reports.c.result).order_by(cases.c.id.desc())
    scored = [
        result
        for result in db.scalars(query.limit(NEWEST))
        if result["provenance"]["model_sha256"] == model.checksum
        and result["prediction"]["estimate"]
    ]
    return compared(scored, model)


def compared(results: Sequence[dict[str, Any]], model: Model) -> Drift:
    """`results` are as they are stored."""
    comparisons, features, fifths = [], [], []
    measured = [each for each in results if each["prediction"]["signature"]]
    if measured and (signature := model.signatures.get("ecorad")):
        cohort = np.array(signature.cohort_scores)
        scores = [each["prediction"]["signature"]["score"]["value"] for each in measured]
        facts = float(cohort.mean()), len(cohort), float(cohort.std(ddof=1))
        comparisons.append(compare(LABELS["ecorad"], scores, *facts))
        edges = np.quantile(cohort, [0.2, 0.4, 0.6, 0.8])
        shares = (
            np.bincount(np.searchsorted(edges, x), minlength=5) / len(x) for x in (cohort, scores)
        )
        fifths = [(float(a), float(b)) for a, b in zip(*shares, strict=True)]
        parts = zip(signature.features, signature.means, signature.coefficients, strict=True)
        features = [
            compare(name, [x["ct"]["measurement"]["k"][name] for x in measured], mean, len(cohort))
            for name, mean, weight in sorted(parts, key=lambda each: -abs(each[2]))
            if weight
        ]
    for term in [*LABELS][1:]:
        given = [each["clinical"][term] for each in results if each["clinical"][term] is not None]
        values = [float(each["value"] if isinstance(each, dict) else each) for each in given]
        having = [each for each in model.submodels if term in each.terms]
        if values and having:
            widest = max(having, key=lambda each: each.patients)
            mean = widest.fit.centre[widest.terms.index(term)]  # a fit is centred on its means
            comparisons.append(compare(LABELS[term], values, mean, widest.patients))
    groups = Counter(each["prediction"]["risk_group"] for each in results)
    return Drift(len(results), comparisons, features, fifths, groups)
