"""One patient's inputs in, one result out. The node and `ecorad analyze` both run this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dicom_io.instances import Instance, Role
from ecorad_node import fusion
from ecorad_node.case import Case
from ecorad_node.errors import HoldError
from ecorad_node.measure.ct import measure_ct, measure_redrawn
from ecorad_node.measure.slides import NewSlides, choose_method, measure_slides, want_again
from ecorad_node.models import Scoring, pinned, unlike
from ecorad_node.outlining.drafts import new_drafts
from ecorad_node.remarks import Need, Remarks, State
from ecorad_node.result import Outcome, Result, StainFinding
from ecorad_node.rules.identity import check_identity
from ecorad_node.rules.review import ChosenTumour
from ecorad_node.rules.slides import ChosenSlide, choose_slides
from ecorad_node.rules.tumour import choose_tumour
from nomogram import Model, Record, population
from nomogram.anatomy import Site
from nomogram.points import clinical_estimate
from nomogram.terms import LABELS
from pathology.reference import Method


@dataclass(frozen=True)
class Inputs:
    """What the rules have chosen of a case. `files` holds its CT series, and then its slides."""

    tumour: ChosenTumour | None
    slides: list[ChosenSlide]
    files: list[Instance]

    @property
    def rectal(self) -> bool:
        return any(each and each.rectal for each in (self.tumour, *self.slides))


def assess(
    case: Case,
    scoring: Scoring,
    cache: Path | None = None,
    new_slides: NewSlides = NewSlides.MEASURE,
) -> Outcome:
    """Choose the right inputs, score them, and draft what lacks an outline.

    Bad input is an outcome, too.
    """
    remarks = Remarks()
    try:
        outcome = _score(case, choose_inputs(case, remarks), scoring, cache, new_slides, remarks)
    except HoldError as hold:
        outcome = Outcome(State.HELD, (str(hold),), remarks=Remarks(needs=hold.needs))
    drafts = new_drafts(case, remarks.outlined, scoring.settings.rules, outcome.remarks)
    return replace(outcome, detail=(*outcome.remarks.undrafted, *outcome.detail), drafts=drafts)


def choose_inputs(case: Case, remarks: Remarks) -> Inputs:
    """Doubt about the tumour or the patient raises a `HoldError`."""
    tumour = choose_tumour(case, remarks)
    slides = choose_slides(case.having(Role.SLIDE), case.record, remarks)
    files = [x for x in case.having(Role.CT) if tumour and x.series_uid == tumour.series_uid]
    files += [x for slide in slides for x in slide.level.instances]
    # Our own outlines only repeat what the CT said, which may have been corrected since.
    sent = [each for each in case.having(Role.OUTLINE) if each.uid not in case.own]
    check_identity([*files, *sent], case.record, case.rulings, remarks)
    return Inputs(tumour, slides, files)


def _score(
    case: Case,
    inputs: Inputs,
    scoring: Scoring,
    cache: Path | None,
    new_slides: NewSlides,
    remarks: Remarks,
) -> Outcome:
    tumour, record, limits = inputs.tumour, case.record, scoring.settings.risk_limits
    outlines = [tumour.segment.outline] if tumour else []
    rule = case.rule(scoring.settings.rules, [*inputs.files, *outlines])
    model = scoring.model(rule)

    placements = 1 if model.placements == 1 else None
    ct = measure_ct(tumour, cache, remarks, placements=placements) if tumour else None
    redrawn = (
        measure_redrawn(tumour, cache, placements) if tumour and ct and not ct.left_out else []
    )
    method = _slide_method(case, inputs, scoring, model, cache, new_slides)
    new_slides = new_slides if method == scoring.method else NewSlides.LEAVE_OUT
    stains = measure_slides(inputs.slides, cache, remarks, method, new_slides)
    fed = _fit_for(model, stains, inputs, scoring, remarks)

    if record and inputs.rectal and record.site is not Site.ELSEWHERE:
        record = replace(record, site=Site.RECTUM)
    _ask_for_stage(record, remarks)
    prediction = fusion.fuse(model, limits, record, ct, fed)

    result = None
    if stains or (ct and (ct.measurement or prediction.estimate)):
        measured = fusion.measured_record(record, ct, fed)
        result = Result(
            patient=(tumour.images if tumour else inputs.files)[0].patient,
            clinical=record,
            ct=ct,
            slides=stains,
            prediction=prediction,
            assumptions=(*prediction.assumptions, *remarks.assumptions),
            notes=tuple(dict.fromkeys([*prediction.notes, *remarks.notes])),
            provenance=fusion.provenance(model, prediction, limits, method if stains else None),
            clinical_only=clinical_estimate(model, record) if record else None,
            outline_range=fusion.outline_range(model, limits, measured, redrawn),
            approval=case.own.get(ct.outline.uid) if ct else None,
        )
    detail = [
        *remarks.refused,
        *(ct.left_out if ct else ()),
        *(() if result else remarks.notes),
        *(f"Waiting for: {each}" for each in dict.fromkeys(remarks.waiting)),
    ]
    state = State.REPORTED if result else State.WAITING
    return Outcome(state, tuple(detail), result, remarks, rule.name if rule else None, model)


def _slide_method(
    case: Case, inputs: Inputs, scoring: Scoring, model: Model, cache: Path | None, new: NewSlides
) -> Method:
    def suits(method: Method) -> bool:
        return not unlike(method.definitions, pinned(model))

    if not inputs.slides:
        return scoring.method
    return choose_method(inputs.slides, cache, scoring.methods, case.reported_as, suits, new)


def _fit_for(
    model: Model, stains: Sequence[StainFinding], inputs: Inputs, scoring: Scoring, remarks: Remarks
) -> list[StainFinding]:
    """The model is given no value of another definition than it was trained on."""
    needed = pinned(model)
    others = unlike(stains[0].definitions, needed) if stains else {}
    if others and unlike(scoring.method.definitions, needed):
        step = "Score the case again with a model for today's slide features."
    else:
        step = "Send the slides again to have them measured anew."
        want_again(inputs.slides if others else (), remarks)
    for term, definition in others.items():
        why = (
            f"The {LABELS[term]} is left out of the estimate: the slides were measured as "
            f"{definition}, and the model needs {needed[term]}. {step}"
        )
        remarks.notes.append(why)
        remarks.refused.append(why)
    return fusion.without_terms(stains, others)


def _ask_for_stage(record: Record | None, remarks: Remarks) -> None:
    if record is None:
        remarks.wait(Need.STAGE, "A clinical record with t_stage, n_stage and age.")
    elif (missing := population.missing(record)) and not population.exclusions(record):
        remarks.wait(Need.STAGE, f"{', '.join(missing)} in the clinical record.")
