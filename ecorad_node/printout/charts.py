"""The small charts of a printout. None relies on colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ecorad_node.printout.svg import ACCENT, DASHED, GREY, INK, PALE, WHITE, Drawing, number
from nomogram import Estimate
from nomogram.model import HORIZONS_MONTHS, Signature, Submodel
from nomogram.points import round_values, survival_curve
from nomogram.prediction import SignatureScore

HEIGHT_MM = 43
TINT = "#9cc0e2"
OWN, ALONE, MEAN = (ACCENT, 0.5, "none"), (INK, 0.25, DASHED), (GREY, 0.3, "0.3 0.5")


def of_hundred(share: float) -> int:
    """As in the text, neither all nor none."""
    return min(max(int(f"{share:.0%}"[:-1]), 1), 99)


def hundred(estimate: Estimate) -> Drawing:
    """A hundred patients as dots, with what becomes of them."""
    at_36, at_60 = (of_hundred(x.value) for x in (estimate.survival_36, estimate.survival_60))
    fates = (
        (at_60, ACCENT, "alive at 5 years", ""),
        (at_36 - at_60, TINT, "alive at 3 years,", "but not at 5"),
        (100 - at_36, WHITE, "die within 3 years,", "of any cause"),
    )
    drawing = Drawing(60, 33, f"Of 100 such patients, {at_60} are alive at 5 years.")
    fills = [fill for count, fill, *_ in fates for _ in range(count)]
    for place, fill in enumerate(fills):
        drawing.dot(1.5 + 3.3 * (place % 10), 1.6 + 3.3 * (place // 10), fill, 1.25)
    for row, (count, fill, first, second) in enumerate(fates):
        y = (1.8, 11.6, 24.2)[row]
        drawing.dot(37.6, y, fill, 1.25)
        drawing.text(40, y, str(count), "start", 4.4, bold=True)
        drawing.text(36.2, y + 3.9, first, "start", 2.9)
        drawing.text(36.2, y + 7, second, "start", 2.9)
    return drawing


@dataclass(frozen=True)
class Curve:
    """`style` is a line's colour, width and dashes."""

    name: str
    submodel: Submodel
    linear_predictor: float
    style: tuple[str, float, str]


def key(lines: Sequence[Curve], width_mm: float) -> Drawing:
    drawing = Drawing(width_mm, 10, "Key to the curves.")
    for row, line in enumerate(lines):
        y = 1.2 + 3.2 * row
        drawing.line([(0, y), (5, y)], *line.style)
        drawing.text(6, y, line.name, "start", 2.6)
    return drawing


def curves(lines: Sequence[Curve], estimate: Estimate, width_mm: float) -> Drawing:
    """The first line is the patient's own, and gets the limits of this estimate."""
    drawing = Drawing(width_mm, HEIGHT_MM, "Survival in the five years after surgery.")
    left, right, top, bottom, end = 7.5, width_mm - 2, 1.5, HEIGHT_MM - 7, HORIZONS_MONTHS[-1]

    def at(months: float, share: float) -> tuple[float, float]:
        return left + (right - left) * months / end, bottom - (bottom - top) * share

    for share in (0, 0.25, 0.5, 0.75, 1):
        drawing.line([at(0, share), at(end, share)], PALE if share else INK, 0.15)
        drawing.text(left - 0.8, at(0, share)[1], f"{share:.0%}", "end", 2.4)
    for months in range(0, end + 1, 12):
        drawing.text(at(months, 0)[0], bottom + 2.2, str(months // 12), size_mm=2.4)
    drawing.text((left + right) / 2, bottom + 5.3, "Years after surgery", size_mm=2.4)

    for line in reversed(lines):
        times, shares = survival_curve(line.submodel, line.linear_predictor)
        steps = zip(np.append(times.repeat(2)[1:], end), shares.repeat(2), strict=True)
        drawing.line([at(*step) for step in steps], *line.style)
    intervals = (estimate.survival_36, estimate.survival_60)
    for months, interval in zip(HORIZONS_MONTHS, intervals, strict=True):
        (x, low), (_, high) = at(months, interval.low), at(months, interval.high)
        for ends in ([(x, low), (x, high)], *([(x - 0.7, y), (x + 0.7, y)] for y in (low, high))):
            drawing.line(ends, ACCENT, 0.25)
        drawing.dot(*at(months, interval.value), radius=0.6)
    return drawing


def cohort(signature: Signature, placed: SignatureScore, width_mm: float) -> Drawing:
    """The training cohort's signatures, with the patient's among them."""
    drawing = Drawing(width_mm, HEIGHT_MM, "The patient's EcoRad signature within the cohort.")
    score, top, bottom = placed.score.value, 9, HEIGHT_MM - 7
    everyone = [*signature.cohort_scores, score]
    ticks = round_values(min(everyone), max(everyone), 7)

    def x_mm(value: float) -> float:
        return 2 + (width_mm - 4) * (value - ticks[0]) / (ticks[-1] - ticks[0])

    counts, edges = np.histogram(signature.cohort_scores, 2 * len(ticks) - 2, (ticks[0], ticks[-1]))
    for count, low, high in zip(counts, edges, edges[1:], strict=False):
        if height := (bottom - top) * count / counts.max():
            drawing.box(x_mm(low), bottom - height, x_mm(high) - x_mm(low) - 0.15, height, PALE)
    drawing.line([(x_mm(ticks[0]), bottom), (x_mm(ticks[-1]), bottom)], INK, 0.15)
    for tick in ticks:
        drawing.text(x_mm(tick), bottom + 2.2, number(tick), size_mm=2.4)
    drawing.text(0.5, bottom + 5.3, "← lower risk", "start", 2.4)
    drawing.text(width_mm - 0.5, bottom + 5.3, "higher risk →", "end", 2.4)
    x, cutoff = x_mm(score), x_mm(placed.cutoff)
    drawing.line([(cutoff, top - 2.5), (cutoff, bottom)], INK, 0.2, DASHED)
    right = not placed.above_cutoff
    drawing.text(
        cutoff + (0.7 if right else -0.7), top - 1.6, "cut-off", "start" if right else "end", 2.4
    )
    drawing.line([(x, 4.4), (x, bottom)], ACCENT, 0.5)
    drawing.dot(x, 4.4)
    drawing.text(min(max(x, 7.5), width_mm - 7.5), 1.5, "This patient", colour=ACCENT, bold=True)
    return drawing
