"""The kinds of figure that several sections draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, NullLocator

from nomogram.likelihood import Flags, Floats
from nomogram.report.document import Cell, Number, P, Plot, Table
from nomogram.report.drawing import COLOURS, GREY, canvas, finish, label
from nomogram.stats.curves import at_risk, kaplan_meier, log_rank
from nomogram.stats.discrimination import Estimate

WIDEST_RATIO = 100


def ratio(effect: Estimate, step: float = 1) -> Number:
    """A hazard or odds ratio, for a rise of `step` in its term."""
    value, low, high = np.exp(np.clip(step * np.array([effect.value, *effect.limits]), -600, 600))
    return Number(value, (low, high), 3)


def with_limits(estimate: Estimate) -> Number:
    return Number(estimate.value, estimate.limits)


@dataclass(frozen=True)
class Line:
    """A `guide` is drawn in grey, and does not set the axes' range."""

    x: Floats
    y: Floats
    guide: bool = False


def line_plot(
    name: str,
    caption: str,
    titles: tuple[str, str],
    lines: Mapping[str, Line],
    y_range: tuple[float, float] | None = None,
    size_in: tuple[float, float] = (6.4, 3.4),
) -> Plot:
    with canvas(*size_in) as figure:
        axes, dashes = figure.subplots(), iter(("--", ":", "-."))
        for text, line in lines.items():
            style: Any = (
                {"color": GREY, "linestyle": next(dashes), "linewidth": 1} if line.guide else {}
            )
            axes.plot(line.x, line.y, label=label(text, 70), scaley=not line.guide, **style)
        axes.set(xlabel=titles[0], ylabel=titles[1], ylim=y_range)
        figure.legend(loc="outside upper left", ncols=1 + (len(lines) > 2 and size_in[0] > 6))
        rows = [(text, x, y) for text, z in lines.items() for x, y in zip(z.x, z.y, strict=True)]
        return finish(figure, Table(name, caption, ("Curve", *titles), rows))


def survival_plot(
    name: str, caption: str, groups: Mapping[str, Flags], months: Floats, died: Flags
) -> Plot:
    """Kaplan-Meier curves with their bands, the numbers at risk, and the log-rank test."""
    colours = dict(
        zip(groups, (COLOURS[0], *[COLOURS[4]] * (len(groups) - 2), COLOURS[1]), strict=False)
    )
    groups = {text: who for text, who in groups.items() if who.any()}
    test = log_rank(np.argmax(list(groups.values()), axis=0), months, died)
    ticks = np.arange(0, months.max() + 1e-9, 12 * np.ceil(max(months.max(), 1) / 144))
    rows: list[Sequence[Cell]] = []
    with canvas(6.4, 3.3 + 0.2 * len(groups)) as figure:
        axes, counts = figure.subplots(2, sharex=True, height_ratios=[14, len(groups)])
        for row, (text, who) in enumerate(groups.items()):
            curve, last = kaplan_meier(months[who], died[who]), months[who].max()
            times = np.unique(np.r_[ticks[ticks < last], curve.months, last])
            values, (low, high) = curve.at(times), curve.limits(times)
            axes.step(times, values, where="post", color=colours[text], label=label(text))
            axes.fill_between(times, low, high, step="post", color=colours[text], alpha=0.13, lw=0)
            for tick, count in zip(ticks, at_risk(months[who], ticks), strict=True):
                counts.text(tick, row, str(count), ha="center", va="center", color=colours[text])
            points = zip(times, at_risk(months[who], times), values, low, high, strict=True)
            rows += [(text, t, int(n), Number(s, (a, b))) for t, n, s, a, b in points]
        axes.set(ylim=(0, 1.02), ylabel="Overall survival", xticks=ticks, xlabel="Months")
        axes.tick_params(labelbottom=True)
        axes.legend(loc="lower left")
        counts.set(ylim=(len(groups) - 0.5, -0.5))
        counts.set_title("At risk", loc="left", fontsize=9)
        counts.set_yticks(range(len(groups)), [label(text) for text in groups])
        counts.tick_params(length=0, labelbottom=False, pad=8)
        counts.spines[:].set_visible(False)
        if test.degrees:
            caption += f" Log-rank χ² {test.chi_square:.2f} on {test.degrees} df, p {P(test.p)}."
        return finish(
            figure, Table(name, caption, ("Group", "Months", "At risk", "Survival"), rows)
        )


def forest_plot(name: str, caption: str, title: str, ratios: Mapping[str, Number]) -> Plot:
    known = {text: x for text, x in ratios.items() if x.limits and not np.isnan(x.value)}
    with canvas(7.5, 0.8 + 0.28 * len(known)) as figure:
        axes = figure.subplots()
        spans = np.array([(x.value, *(x.limits or ())) for x in known.values()]).reshape(-1, 3)
        value, low, high = np.log10(spans.clip(1 / WIDEST_RATIO, WIDEST_RATIO)).T
        axes.hlines(range(len(known)), low, high)
        axes.plot(value, range(len(known)), "s")
        axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
        left, right = axes.get_xlim()
        marks = [
            x * 10.0**e for e in range(-2, 3) for x in ((1, 2, 5) if right - left < 2.5 else (1,))
        ]
        if right - left < 0.7:
            marks = [x for x in MaxNLocator(5).tick_values(10**left, 10**right) if x > 0]
        axes.set_xticks(np.log10(marks), [f"{x:g}" for x in marks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(xlim=(left, right), ylim=(len(known) - 0.4, -0.6), xlabel=title)
        axes.set_yticks(range(len(known)), [label(text, 60) for text in known])
        values = axes.secondary_yaxis("right")
        values.set_ticks(range(len(known)), [str(x) for x in known.values()])
        values.tick_params(length=0)
        values.spines[:].set_visible(False)
        return finish(figure, Table(name, caption, ("Term", title), list(ratios.items())))
