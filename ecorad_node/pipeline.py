"""One patient's inputs in, one result out. The node and `ecorad analyze` both run this."""

from dataclasses import dataclass, replace
from pathlib import Path

from dicom_io.instances import Instance, Role
from ecorad_node import fusion
from ecorad_node.case import Case
from ecorad_node.errors import HoldError
from ecorad_node.measure.ct import measure_ct, measure_redrawn
from ecorad_node.measure.slides import NewSlides, measure_slides
from ecorad_node.models import Scoring
from ecorad_node.outlining.drafts import new_drafts
from ecorad_node.remarks import Need, Remarks, State
from ecorad_node.result import Outcome, Result
from ecorad_node.rules.identity import check_identity
from ecorad_node.rules.review import ChosenTumour
from ecorad_node.rules.slides import ChosenSlide, choose_slides
from ecorad_node.rules.tumour import choose_tumour
from nomogram import Record, population
from nomogram.anatomy import Site
from nomogram.points import clinical_estimate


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
    stains = measure_slides(inputs.slides, cache, remarks, scoring.reference, new_slides)

    if record and inputs.rectal and record.site is not Site.ELSEWHERE:
        record = replace(record, site=Site.RECTUM)
    _ask_for_stage(record, remarks)
    prediction = fusion.fuse(model, limits, record, ct, stains)

    result = None
    if stains or (ct and (ct.measurement or prediction.estimate)):
        measured = fusion.measured_record(record, ct, stains)
        result = Result(
            patient=(tumour.images if tumour else inputs.files)[0].patient,
            clinical=record,
            ct=ct,
            slides=stains,
            prediction=prediction,
            assumptions=(*prediction.assumptions, *remarks.assumptions),
            notes=tuple(dict.fromkeys([*prediction.notes, *remarks.notes])),
            provenance=fusion.provenance(model, prediction, limits, bool(stains)),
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


def _ask_for_stage(record: Record | None, remarks: Remarks) -> None:
    if record is None:
        remarks.wait(Need.STAGE, "A clinical record with t_stage, n_stage and age.")
    elif (missing := population.missing(record)) and not population.exclusions(record):
        remarks.wait(Need.STAGE, f"{', '.join(missing)} in the clinical record.")
