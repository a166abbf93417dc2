"""One patient's inputs in, one result out. The node and `ecorad analyze` both run this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import ecorad
import pathology
from dicom_io.instances import Instance, Role
from ecorad_node import __version__
from ecorad_node.errors import HoldError
from ecorad_node.measure.ct import measure_ct
from ecorad_node.measure.slides import NewSlides, measure_slides
from ecorad_node.models import Scoring
from ecorad_node.result import CtFinding, Outcome, Provenance, Remarks, Result, StainFinding, State
from ecorad_node.rules.identity import check_identity
from ecorad_node.rules.rulings import Rulings
from ecorad_node.rules.slides import ChosenSlide, choose_slides
from ecorad_node.rules.tumour import ChosenTumour, choose_tumour
from ecorad_node.settings.routing import case_rule
from nomogram import Model, Prediction, Record, RiskLimits, population, predict
from nomogram.anatomy import Site
from nomogram.points import clinical_estimate


@dataclass(frozen=True)
class Case:
    """Everything at hand for one patient.

    `final` means that no more CT slices will come. `senders` says who sent each instance.
    """

    instances: Sequence[Instance]
    record: Record | None
    final: bool
    rulings: Rulings = field(default_factory=Rulings)
    senders: Mapping[str, str] = field(default_factory=dict)

    def having(self, role: Role) -> list[Instance]:
        return sorted((x for x in self.instances if x.role is role), key=lambda x: x.uid)


@dataclass(frozen=True)
class Inputs:
    """What the rules have chosen of a case. `files` holds its CT series, and then its slides."""

    tumour: ChosenTumour | None
    slides: list[ChosenSlide]
    files: list[Instance]

    @property
    def rectal(self) -> bool:
        return any(each and each.rectal for each in (self.tumour, *self.slides))


def choose_inputs(case: Case, remarks: Remarks) -> Inputs:
    """Doubt about the tumour or the patient raises a `HoldError`."""
    outlines, images = case.having(Role.OUTLINE), case.having(Role.CT)
    tumour = choose_tumour(outlines, images, case.record, case.final, case.rulings, remarks)
    slides = choose_slides(case.having(Role.SLIDE), case.record, remarks)
    files = [x for x in images if tumour and x.series_uid == tumour.images[0].series_uid]
    files += [x for slide in slides for x in slide.level.instances]
    check_identity([*files, *outlines], case.record, case.rulings, remarks)
    return Inputs(tumour, slides, files)


def assess(
    case: Case,
    scoring: Scoring,
    cache: Path | None = None,
    new_slides: NewSlides = NewSlides.MEASURE,
) -> Outcome:
    """Choose the right inputs, measure them and fuse them. Bad input is an outcome, too."""
    remarks, record = Remarks(), case.record
    try:
        inputs = choose_inputs(case, remarks)
    except HoldError as hold:
        return Outcome(State.HELD, (str(hold),))

    tumour, limits = inputs.tumour, scoring.settings.risk_limits
    used = [*inputs.files, *([tumour.segment.outline] if tumour else [])]
    rule = case_rule(scoring.settings.rules, ((x, case.senders.get(x.uid, "")) for x in used))
    model = scoring.model(rule)

    placements = 1 if model.placements == 1 else None
    ct = measure_ct(tumour, cache, remarks, placements=placements) if tumour else None
    stains = measure_slides(inputs.slides, cache, remarks, scoring.reference, new_slides)
    if record and inputs.rectal and record.site is not Site.ELSEWHERE:
        record = replace(record, site=Site.RECTUM)
    prediction = _fuse(model, limits, record, ct, stains)
    if record is None:
        remarks.waiting.append("A clinical record with t_stage, n_stage and age.")
    elif population.missing(record) and not population.exclusions(record):
        remarks.waiting.append(f"{', '.join(population.missing(record))} in the clinical record.")

    result = None
    if stains or (ct and (ct.measurement or prediction.estimate)):
        result = Result(
            patient=(tumour.images if tumour else inputs.files)[0].patient,
            clinical=record,
            ct=ct,
            slides=stains,
            prediction=prediction,
            assumptions=(*prediction.assumptions, *remarks.assumptions),
            notes=tuple(dict.fromkeys([*prediction.notes, *remarks.notes])),
            provenance=_provenance(model, prediction, limits, bool(stains)),
            clinical_only=clinical_estimate(model, record) if record else None,
        )
    detail = [
        *remarks.refused,
        *(ct.left_out if ct else ()),
        *(() if result else remarks.notes),
        *(f"Waiting for: {each}" for each in dict.fromkeys(remarks.waiting)),
    ]
    state = State.REPORTED if result else State.WAITING
    return Outcome(state, tuple(detail), result, remarks, rule.name if rule else None, model)


def slide_features(stains: Sequence[StainFinding]) -> dict[str, float]:
    """The defined ones, by their names in a cohort's table."""
    return {name: x for each in stains for name, x in each.features.items() if x is not None}


def measured_record(
    record: Record | None, ct: CtFinding | None, stains: Sequence[StainFinding]
) -> Record:
    """All that the model is told."""
    k = ct.measurement.k if ct and ct.measurement and not ct.left_out else {}
    features = k | slide_features(stains)
    index = features.pop("morisita_cd3", None)
    return replace(record or Record(""), features=features, morisita_cd3=index)


def _fuse(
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


def _provenance(
    model: Model, prediction: Prediction, limits: RiskLimits, used_slides: bool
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
        nuclei_network_sha256=pathology.network_checksum() if used_slides else None,
    )
