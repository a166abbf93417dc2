"""Tells the model what has been measured, and finds how much its answer owes to the outline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import ecorad
import pathology
from ecorad_node import __version__
from ecorad_node.result import CtFinding, OutlineRange, Provenance, StainFinding
from nomogram import Model, Prediction, Record, RiskLimits, predict
from nomogram.terms import group_of
from pathology.reference import Method

GROUPS = ("low", "intermediate", "high")


def slide_features(stains: Sequence[StainFinding]) -> dict[str, float]:
    """The defined ones, by their names in a cohort's table."""
    return {name: x for each in stains for name, x in each.features.items() if x is not None}


def without_terms(stains: Sequence[StainFinding], terms: Collection[str]) -> list[StainFinding]:
    """Less the features behind these terms. Those of no signature go with the CD3 index."""

    def kept(features: Mapping[str, float | None]) -> dict[str, float | None]:
        return {k: x for k, x in features.items() if (group_of(k) or "morisita_cd3") not in terms}

    return [replace(each, features=kept(each.features)) for each in stains]


def measured_record(
    record: Record | None, ct: CtFinding | None, stains: Sequence[StainFinding]
) -> Record:
    """All that the model is told."""
    k = ct.measurement.k if ct and ct.measurement and not ct.left_out else {}
    features = k | slide_features(stains)
    index = features.pop("morisita_cd3", None)
    return replace(record or Record(""), features=features, morisita_cd3=index)


def fuse(
    model: Model,
    limits: RiskLimits,
    record: Record | None,
    ct: CtFinding | None,
    stains: Sequence[StainFinding],
) -> Prediction:
    measured = measured_record(record, ct, stains)
    cd3 = next((each.morisita for each in stains if each.stain is pathology.Stain.CD3), None)
    share_high = cd3.share_high if cd3 else None
    # Once a model has been trained on the node's own immune score, that is a feature like the rest.
    untried = pathology.IMMUNE_SCORE not in model.features
    score = measured.features.get(pathology.IMMUNE_SCORE) if untried else None
    prediction = predict(
        model, measured, morisita_share_high=share_high, site_immune_score=score, limits=limits
    )
    return prediction if record else replace(prediction, reason="T, N and age are not yet known.")


def outline_range(
    model: Model, limits: RiskLimits, measured: Record, redrawn: Sequence[Mapping[str, float]]
) -> OutlineRange | None:
    """`redrawn` are the K values of the outline grown and shrunk."""
    records = (replace(measured, features={**measured.features, **k}) for k in ({}, *redrawn))
    predictions = [predict(model, each, limits=limits) for each in records]
    scores = [each.signature.score.value for each in predictions if each.signature]
    if len(scores) < 2:
        return None
    groups = {each.risk_group for each in predictions}
    return OutlineRange(min(scores), max(scores), tuple(x for x in GROUPS if x in groups))


def provenance(
    model: Model, prediction: Prediction, limits: RiskLimits, slides: Method | None
) -> Provenance:
    used = model.submodel(prediction.submodel) if prediction.submodel else model.submodels[0]
    return Provenance(
        software=__version__,
        feature_definition=ecorad.DEFINITION + ", one placement" * (model.placements == 1),
        model=model.name,
        model_sha256=model.checksum,
        cohort=model.cohort,
        calibrated_for_site=used.calibrated_for_site,
        published_morisita_effect=model.morisita is not None,
        risk_limits=limits,
        nuclei_network_sha256=slides.nuclei_network_sha256 if slides else None,
    )
