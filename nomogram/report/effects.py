"""What each term is worth in one cohort, by models fitted there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from nomogram.cohort import complete
from nomogram.likelihood import Flags, Floats
from nomogram.report.document import Block, Cell, P, Table
from nomogram.report.drawing import GREY, canvas, finish
from nomogram.report.plots import forest_plot, ratio
from nomogram.report.scored import FEWEST_DEATHS, HORIZON, Scored
from nomogram.stats import regression
from nomogram.stats.calibration import quantile_groups
from nomogram.stats.curves import Z, kaplan_meier
from nomogram.stats.discrimination import Estimate
from nomogram.stats.imputation import IMPUTATIONS, imputed, pool
from nomogram.stats.proportional import check_proportional_hazards
from nomogram.terms import LABELS, describe

Columns = Mapping[str, Floats]
Fitter = Callable[[Columns], dict[str, Estimate]]


def _scores(scored: Scored) -> dict[str, Floats]:
    return {LABELS[term]: values for term, values in scored.scores().items()}


def _pooled(fit: Fitter, tables: Sequence[Columns], names: Sequence[str]) -> dict[str, Estimate]:
    fits = [fit({name: table[name] for name in names}) for table in tables]
    return {name: pool([each[name] for each in fits]) for name in names}


def cox(scored: Scored, seed: int) -> Iterator[Block]:
    months, died, scores = scored.cohort.months, scored.cohort.died, _scores(scored)
    columns = scored.clinical() | scores
    if not columns:
        yield "No term varies between these patients."
        return
    quartiles = {name: regression.quartile_step(values) for name, values in scores.items()}
    steps = dict.fromkeys(columns, 1.0) | {x: high - low for x, (low, high) in quartiles.items()}
    steps |= {"age": 10.0} if "age" in columns else {}
    titles = {x: x if steps[x] == 1 else f"{x}, per {steps[x]:.3g}" for x in columns}

    def on_complete(fit: Callable[..., dict[str, Estimate]], *names: str) -> dict[str, Estimate]:
        who = complete(columns, names)
        if died[who].sum() < FEWEST_DEATHS:
            return {}
        return fit({name: columns[name][who] for name in names}, months[who], died[who])

    fits = {
        "Alone": {x: on_complete(regression.log_hazard_ratios, x)[x] for x in columns},
        "Together": on_complete(regression.log_hazard_ratios, *columns),
        "After backward selection": on_complete(regression.backward_selection, *columns),
    }
    whole = complete(columns, columns)
    note = "No value is missing, so nothing is imputed."
    if not whole.all():
        outcomes = [died.astype(float), kaplan_meier(months, died).cumulative_hazard(months)]
        fit = partial(regression.log_hazard_ratios, months=months, died=died)
        fits["Together, imputed"] = _pooled(fit, [*imputed(columns, outcomes, seed)], [*columns])
        note = (
            f"{whole.sum()} patients have every term. The last column takes all {len(whole)}, "
            f"with {IMPUTATIONS} imputations pooled by Rubin's rules."
        )
    rows: list[list[Cell]] = [[titles[name]] for name in columns]
    for row, name in zip(rows, columns, strict=True):
        for each in fits.values():
            row += (ratio(each[name], steps[name]), P(each[name].p)) if name in each else ("", "")
    yield Table(
        "cox",
        "Hazard ratios from Cox models fitted to this cohort. A score's is for a rise from its "
        f"first to its third quartile. Selection keeps the terms with p under 0.05. {note}",
        ["Term", *(x for title in fits for x in (title, f"p, {title.lower().split()[-1]}"))],
        rows,
    )
    if together := fits["Together"] or fits.get("Together, imputed"):
        ratios = {titles[name]: ratio(x, steps[name]) for name, x in together.items()}
        yield forest_plot("forest", "All the terms together.", "Hazard ratio", ratios)


def proportional_hazards(scored: Scored) -> Iterator[Block]:
    known = {LABELS[term]: scored.values[term][scored.who] for term in scored.full.terms}
    columns = {name: values for name, values in known.items() if np.ptp(values)}
    if not columns:
        yield "No term varies between these patients."
        return
    found = check_proportional_hazards(np.column_stack([*columns.values()]), *scored.outcome)
    tests = dict(zip(columns, found.terms, strict=True)) | {"the terms together": found.overall}
    doubtful = [name for name, test in tests.items() if test.p < 0.05]
    yield (
        f"Hazard ratios seem to change over time (p under 0.05) for: {', '.join(doubtful)}. "
        "The model holds them constant, so read its calibration at both horizons."
        if doubtful
        else "No hazard ratio is seen to change over time."
    )
    yield Table(
        "proportional-hazards",
        f"Score tests of {describe(scored.full.name)}, refitted here, against Kaplan-Meier time.",
        ["Term", "χ²", "df", "p"],
        [(name, x.chi_square, x.degrees, P(x.p)) for name, x in tests.items()],
    )
    periods = quantile_groups(found.months, int(np.clip(len(found.months) // 12, 2, 10)))
    members = [periods == each for each in np.unique(periods)]
    times = [float(np.median(found.months[who])) for who in members]
    rows: list[Sequence[Cell]] = []
    across = min(len(columns), 4)
    with canvas(1 + 2.1 * across, 2.3 * -(-len(columns) // across)) as figure:
        for i, (name, effects) in enumerate(zip(columns, found.effects.T, strict=True)):
            means = [effects[who].mean() for who in members]
            halves = [Z * effects.std(ddof=1) / np.sqrt(who.sum()) for who in members]
            axes = figure.add_subplot(-(-len(columns) // across), across, i + 1)
            axes.errorbar(times, means, halves, fmt="o-", ms=4, lw=1)
            axes.axhline(effects.mean(), color=GREY, linestyle="--", linewidth=1)
            axes.set(title=name, xlabel="Months", ylabel="" if i % across else "Log hazard ratio")
            rows += [(name, *each) for each in zip(times, means, halves, strict=True)]
        caption = "Effects over time, from scaled Schoenfeld residuals. The mean is dashed."
        header = ["Term", "Months", "Log hazard ratio", "Half of its 95% interval"]
        yield finish(figure, Table("schoenfeld", caption, header, rows))


def early_death(scored: Scored, seed: int) -> Iterator[Block]:
    months, died = scored.cohort.months, scored.cohort.died
    early = died & (months <= HORIZON)
    known = early | (months >= HORIZON)
    scores = {name: values[known] for name, values in _scores(scored).items()}
    if not scores or min(early.sum(), (known & ~early).sum()) < FEWEST_DEATHS:
        yield "There is no score, or too few patients died within 3 years or outlived them."
        return
    yield odds_ratios(
        f"Odds of death within 3 years, in the {known.sum()} patients whose fate by then is known.",
        scores,
        {name: values[known] for name, values in scored.clinical().items()},
        early[known],
        seed,
    )


def odds_ratios(caption: str, scores: Columns, clinical: Columns, label: Flags, seed: int) -> Table:
    """Each score alone and, if there are `clinical` columns, adjusted for them."""
    scores, clinical = (
        {name: x for name, x in each.items() if len(np.unique(x[~np.isnan(x)])) > 1}
        for each in (scores, clinical)
    )
    tables = list(imputed({**clinical, **scores}, [label.astype(float)], seed))
    fit = partial(regression.log_odds_ratios, label=label)
    rows: list[list[Cell]] = []
    for name, values in scores.items():
        low, high = regression.quartile_step(values)
        rows.append([name, low, high])
        for others in ([], [*clinical]) if clinical else ([],):
            effect = _pooled(fit, tables, [*others, name])[name]
            rows[-1] += [ratio(effect, high - low), P(effect.p)]
    caption += " Each ratio is for a rise from the first to the third quartile."
    if clinical:
        caption += f" The adjusted one allows for {', '.join(clinical)}."
    if len(tables) > 1:
        caption += f" Missing values are imputed {len(tables)} times, and pooled by Rubin's rules."
    header = [
        "Term",
        "From",
        "To",
        "Odds ratio",
        "p",
        *(("Adjusted", "p, adjusted") if clinical else ()),
    ]
    return Table("odds-ratios", caption, header, rows)
