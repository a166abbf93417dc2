"""Who was analysed: the patient flow and the cohort tables."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nomogram.likelihood import Floats
from nomogram.report.document import Block, Cell, P, Table
from nomogram.report.scored import Scored
from nomogram.stats.curves import kaplan_meier
from nomogram.stats.groups import fisher, mann_whitney, welch
from nomogram.terms import LABELS, STAGE_TERMS

Characteristics = Mapping[str, Floats]

TESTS = (
    "Counts are compared by Fisher's test, means by Welch's and medians by Mann and Whitney's. "
    "Each p is against the first column."
)


def patients(cohorts: Sequence[Scored]) -> Iterator[Block]:
    yield (
        "The outcome is death from any cause, in months from surgery. Each analysis takes the "
        "patients who have all its inputs, unless it says that it imputes."
    )
    causes = dict.fromkeys(cause for each in cohorts for cause in each.cohort.left_out)
    columns = [
        [
            len(x.cohort.rows),
            *(x.cohort.left_out.get(cause, 0) for cause in causes),
            len(x.cohort),
            int(x.cohort.died.sum()),
            _median_follow_up(x),
            int(x.who.sum()) if x.compares else 0,
            int(x.outcome[1].sum()) if x.compares else 0,
        ]
        for x in cohorts
    ]
    steps = [
        "Rows in the table",
        *(f"Left out: {cause}" for cause in causes),
        "Analysed",
        "Deaths",
        "Median follow-up in months (reverse Kaplan-Meier)",
        "With image features",
        "Deaths among those",
    ]
    names = [each.cohort.name for each in cohorts]
    yield Table("flow", "Patient flow.", ["", *names], list(zip(steps, *columns, strict=True)))
    groups = [(x.cohort.name, characteristics(x)) for x in cohorts]
    yield comparison("cohorts", "The cohorts." + f" {TESTS}" * (len(cohorts) > 1), groups)


def _median_follow_up(scored: Scored) -> str:
    curve = kaplan_meier(scored.cohort.months, ~scored.cohort.died)
    reached = curve.months[curve.at(curve.months) <= 0.5]
    return f"{reached[0]:.0f}" if len(reached) else "n/a"


def characteristics(scored: Scored) -> dict[str, Floats]:
    stage = {LABELS[term]: scored.values[term] for term in ("age", *STAGE_TERMS)}
    return stage | scored.covariates | {LABELS[x]: y for x, y in scored.scores().items()}


def comparison(name: str, caption: str, groups: Sequence[tuple[str, Characteristics]]) -> Table:
    """A cohort table: a column for each group, and a p for each but the first."""
    sizes = [len(next(iter(values.values()))) for _, values in groups]
    rows: list[Sequence[Cell]] = []

    def add(title: str, cells: Sequence[Cell], tests: Sequence[Cell] = ()) -> None:
        rows.append([title, *cells, *(tests or [""] * (len(groups) - 1))])

    add("Patients", sizes)
    for title in dict.fromkeys(title for _, values in groups for title in values):
        columns = [values.get(title, np.empty(0)) for _, values in groups]
        first, *others = known = [each[~np.isnan(each)] for each in columns]
        levels = np.unique(np.concatenate(known))
        stage = title in map(LABELS.get, STAGE_TERMS)
        if (indicator := not stage and set(levels) <= {0, 1}) or stage:
            tests = [P(fisher(first, each)) for each in others]
            for i, level in enumerate([1] if indicator else levels):
                counts = [
                    f"{(x == level).sum()} ({(x == level).mean():.0%})" if len(x) else ""
                    for x in known
                ]
                add(title if indicator else f"{title}{level:g}", counts, () if i else tests)
        else:
            if title == LABELS["age"]:
                means = [
                    f"{x.mean():.1f} ({x.std(ddof=1):.1f})" if len(x) > 1 else "" for x in known
                ]
                add(f"{title}, mean (SD)", means, [P(welch(first, each)) for each in others])
            tests = [P(mann_whitney(first, each)) for each in others]
            add(f"{title}, median (quartiles)", [_quartiles(each) for each in known], tests)
        if any(missing := [size - len(x) for size, x in zip(sizes, known, strict=True)]):
            add(f"{title} missing", missing)
    titles = [title for title, _ in groups]
    return Table(name, caption, ["", *titles, *(f"p, {each}" for each in titles[1:])], rows)


def _quartiles(values: Floats) -> str:
    if not len(values):
        return ""
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    return f"{median:.3g} ({low:.3g} to {high:.3g})".replace("-", "−")
