"""Puts the report on a survival model together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nomogram.cohort import Cohort, refuse_repeats
from nomogram.columns import covariate_columns, has_column, numbers
from nomogram.errors import TableError
from nomogram.likelihood import Floats
from nomogram.model import Model
from nomogram.prediction import RiskLimits
from nomogram.recipe import Training
from nomogram.report import effects, features, performance, splits
from nomogram.report.document import Section, attempt, render, slug
from nomogram.report.optimism import optimism
from nomogram.report.patients import patients
from nomogram.report.scored import Scored, check_judgeable, score
from nomogram.report.specification import specification
from nomogram.report.tripod import checklist
from nomogram.report.verdict import verdict


@dataclass(frozen=True)
class ReportOptions:
    """`sizes` has the training patients' K at each size of square."""

    software: str
    limits: RiskLimits = field(default_factory=RiskLimits)
    covariates: Sequence[str] = ()
    sizes: Mapping[int, Mapping[str, Floats]] = field(default_factory=dict)
    seed: int = 0


def survival_report(
    subject: Training | Model, validation: Sequence[Cohort], options: ReportOptions
) -> tuple[list[str], dict[str, bytes]]:
    """Return the verdict, and the report's files by their paths."""
    training, model = (subject, subject.model) if isinstance(subject, Training) else (None, subject)
    tables = [training.cohort, *validation] if training else validation
    cohorts = [score(model, each, options.covariates) for each in tables]
    first = cohorts[0]
    sections = [
        Section("Patients", list(patients(cohorts))),
        Section("The model", list(specification(first, training, options.software))),
    ]
    if training:
        parts = [
            attempt("Optimism", optimism(training, first)),
            attempt(
                "Sets of features", features.feature_sets(first.cohort, options.sizes, options.seed)
            ),
        ]
        sections.append(Section("Internal validation", parts=parts))
    sections += [_results(i, each, options) for i, each in enumerate(cohorts, 1)]
    sections.append(Section("TRIPOD+AI", [checklist(model, bool(training), len(cohorts) > 1)]))
    lines = verdict(cohorts, training)
    return lines, render(f"Overall survival: {model.name}", lines, sections)


def _results(number: int, scored: Scored, options: ReportOptions) -> Section:
    cohort, signature = scored.cohort, scored.model.signatures.get("ecorad")
    weights = (
        dict(zip(signature.features, signature.coefficients, strict=True)) if signature else {}
    )
    parts = [
        attempt("Discrimination", performance.discrimination(scored)),
        attempt("Calibration", performance.calibrated(scored)),
        attempt("Reclassification and net benefit", performance.usefulness(scored, options.seed)),
        attempt("Risk groups", performance.risk_groups(scored, options.limits)),
        attempt("High and low scores", splits.fixed_cutoffs(scored)),
        attempt("Other cut-offs", splits.searched_cutoffs(scored)),
        attempt("Cox regression", effects.cox(scored, options.seed)),
        attempt("Proportional hazards", effects.proportional_hazards(scored)),
        attempt("Logistic regression", effects.early_death(scored, options.seed)),
        attempt("Single features", features.single_features(cohort)),
        attempt("Tumour size", features.tumour_size(cohort)),
        attempt("Readers", features.repeatability(cohort, weights)),
    ]
    caution = "The model was fitted on these patients, so its figures and p values here flatter it."
    return Section(
        f"{'Training' if scored.seen else 'Validation'}: {cohort.name}",
        [caution] if scored.seen else [],
        parts,
        f"{number}-{slug(cohort.name)}-",
    )


def check_tables(cohorts: Sequence[Cohort], covariates: Sequence[str]) -> None:
    """Refuse now what the report would refuse after the long wait, and any patient met twice."""
    refuse_repeats(row for each in cohorts for row in each.rows)
    for column in covariates:
        if not has_column(cohorts[0].rows, column):
            raise TableError(f"{cohorts[0].source}: it has no value in a column named {column}.")
    for each in cohorts:
        each.measured.check_definitions(cohorts[0].measured.definitions, each.source)
        check_judgeable(each)
        each.covariates(covariate_columns(each.rows, covariates))
        each.second_reader()
        numbers(each.kept_rows, "subregions")
