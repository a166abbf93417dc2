"""The report's first paragraph: does imaging add to stage, by how much, and how sure is that?"""

from collections.abc import Sequence

from nomogram.recipe import Training
from nomogram.report.document import Number, P
from nomogram.report.optimism import out_of_bag_gain
from nomogram.report.plots import with_limits
from nomogram.report.scored import HORIZON, Scored
from nomogram.stats.calibration import observed_survival
from nomogram.stats.discrimination import Estimate, concordance, concordance_gain
from nomogram.terms import LABELS

LEAST_USEFUL_GAIN = 0.01
DEATHS_FOR_A_FIRM_ANSWER = 100


def verdict(cohorts: Sequence[Scored], training: Training | None) -> list[str]:
    """New patients decide if there are any, and otherwise the bootstrap's out-of-bag ones."""
    unseen = [each for each in cohorts if not each.seen]
    if judges := [each for each in unseen if each.compares]:
        lines = _by_validation(judges)
    elif training and cohorts[0].compares:
        lines = _by_bootstrap(training, cohorts[0])
    else:
        cause = "too few of them have the model's image features"
        if not unseen:
            cause = "the model was fitted on them, so every figure below flatters it"
        return [
            "These patients cannot show whether imaging adds to stage.",
            f"That is because {cause}.",
            *filter(None, map(_calibration, unseen)),
        ]
    return [
        *lines,
        *filter(None, map(_calibration, unseen)),
        "C is the chance of ordering two patients rightly: 0.5 is a coin toss, and 1 is perfect.",
    ]


def _headline(gain: Number) -> str:
    low, high = gain.limits or (0, 0)
    if low > 0:
        return f"Yes: imaging adds to stage here. C rises by {gain}."
    if high < 0:
        return f"No: imaging makes the ranking worse here. C changes by {gain}."
    if high < LEAST_USEFUL_GAIN:
        return f"No: imaging adds nothing of note to stage here. C changes by {gain}."
    return f"Not shown: imaging may or may not add to stage here. C changes by {gain}."


def _listed(terms: Sequence[str]) -> str:
    *most, last = (LABELS[term] for term in terms)
    return f"{', '.join(most)} and {last}" if most else last


def _change(scored: Scored, old: float, new: float) -> str:
    return (
        f"C is {old:.3f} from {_listed(scored.reference.terms)} alone, and {new:.3f} with "
        f"{_listed(scored.full.terms[len(scored.reference.terms) :])}"
    )


def _by_validation(judges: Sequence[Scored]) -> list[str]:
    gains, lines = [], []
    for each in judges:
        old, new, outcome = each.predictor(each.reference), each.predictor(each.full), each.outcome
        gains.append(gain := concordance_gain(new, old, *outcome))
        lines.append(
            f"In {each.cohort.name} ({len(old)} patients, {outcome[1].sum()} deaths), "
            f"{_change(each, concordance(old, *outcome), concordance(new, *outcome))}: "
            f"a change of {with_limits(gain)}, p {P(gain.p)}."
        )
    deaths = sum(each.outcome[1].sum() for each in judges)
    sureness = "This holds if none of these patients was used to fit the model."
    if len(judges) > 1:
        sureness = f"The headline pools these, weighted by their precision. {sureness}"
    if deaths < DEATHS_FOR_A_FIRM_ANSWER:
        sureness += (
            f" It rests on {deaths} deaths; a firm answer takes {DEATHS_FOR_A_FIRM_ANSWER} or more."
        )
    return [_headline(with_limits(Estimate.pooled(gains))), *lines, sureness]


def _by_bootstrap(training: Training, scored: Scored) -> list[str]:
    old, new, gain = out_of_bag_gain(training, scored)
    return [
        _headline(gain),
        f"On the patients left out of each bootstrap round, {_change(scored, old, new)}. "
        f"The cohort has {scored.who.sum()} such patients and {scored.outcome[1].sum()} deaths.",
        "This is internal validation, with a range that errs wide. It cannot show that the gain "
        "holds for other scanners, readers or years: that takes a validation table with images.",
    ]


def _calibration(scored: Scored) -> str | None:
    observed, low, high = observed_survival(*scored.outcome, HORIZON)
    predicted = scored.survival(scored.full).mean()
    if not observed >= 0:
        return None
    advice = "That agrees."
    if low == high:
        advice = "With no death by then, or no survivor, that has no interval to judge by."
    elif not low <= predicted <= high:
        side = "pessimistic" if predicted < low else "optimistic"
        advice = f"The model is too {side} there, and needs recalibration."
    return (
        f"In {scored.cohort.name}, mean predicted 3-year survival is {predicted:.3f}, and "
        f"{Number(observed, (low, high))} was observed. {advice}"
    )
