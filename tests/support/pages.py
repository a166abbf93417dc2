"""Reads PDFs with PDFium, and a printed nomogram as a person with a ruler would."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pypdfium2
from pypdfium2 import raw

PT_PER_MM = 72 / 25.4


def page_texts(pdf):
    """Each page's words, with single spaces between them."""
    pages = pypdfium2.PdfDocument(pdf)
    return [" ".join(page.get_textpage().get_text_range().split()) for page in pages]


def _box_mm(item):
    return np.array(item.get_bounds()) / PT_PER_MM


@dataclass
class Axis:
    """Where its printed labels and its round marks are, in mm from the paper's left edge."""

    labels: dict[float, float]
    marks: list[float]

    def x_mm(self, value):
        return _along(value, list(self.labels), list(self.labels.values()))

    def value(self, x_mm):
        return _along(x_mm, list(self.labels.values()), list(self.labels))


def _along(given, known, wanted):
    """Straight between the nearest two ticks, and no further than a hair beyond the last."""
    order = np.argsort(known)
    known, wanted = np.array(known)[order], np.array(wanted)[order]
    assert known[0] - 0.05 <= given <= known[-1] + 0.05
    return float(np.interp(given, known, wanted))


class Ruler:
    """It knows nothing but the lines and words on the page."""

    def __init__(self, pdf, page=0):
        sheet = pypdfium2.PdfDocument(pdf)[page]
        self._paths = [_box_mm(x) for x in sheet.get_objects([raw.FPDF_PAGEOBJ_PATH])]
        self._letters = sheet.get_textpage()
        self._text = self._letters.get_text_range()
        self._numbers = [
            (found, self._box_mm(found))
            for found in re.finditer(r"(?<!\S)(?:[TN]?(−?[\d.]+)|high|low)(?!\S)", self._text)
        ]
        self.axis = cache(self._axis)

    def _box_mm(self, found):
        boxes = np.array([self._letters.get_charbox(x) for x in range(*found.span())]) / PT_PER_MM
        return [*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)]

    def _axis(self, title):
        box = self._box_mm(re.search(f"(?m)^{title}", self._text))
        level = [x for x in self._paths if x[3] - x[1] < 0.6 < 3 < x[2] - x[0] and x[0] > box[2]]
        line = min(level, key=lambda x: abs(x[1] - box[1] - 1) + (x[0] > 170))
        y = (line[1] + line[3]) / 2
        near = [x for x in self._paths if line[0] - 1 < (x[0] + x[2]) / 2 < line[2] + 1]
        ticks = sorted(
            (x[0] + x[2]) / 2
            for x in near
            if x[2] - x[0] < 0.5 and abs(x[1] - y) < 0.3 and x[3] - x[1] < 2
        )
        labels = {}
        for found, (left, bottom, right, _) in self._numbers:
            if 1 < bottom - y < 2.4 and line[0] - 4 < left < line[2]:
                value = float(found[1].replace("−", "-")) if found[1] else found[0] == "high"
                labels[value] = min(ticks, key=lambda x: abs(x - (left + right) / 2))
        dots = [x for x in near if x[2] - x[0] > 1.5 < x[3] - x[1] < 3.5]
        marks = [(x[0] + x[2]) / 2 for x in dots if abs((x[1] + x[3]) / 2 - y) < 0.1]
        return Axis(_with_bare_ticks(labels, ticks), marks)

    def total(self, values):
        """Of the points for each axis's value."""
        points = self.axis("Points")
        return sum(points.value(self.axis(title).x_mm(x)) for title, x in values.items())

    def survival(self, total):
        x_mm = self.axis("Total points").x_mm(total)
        return [self.axis(f"{years}-year survival, %").value(x_mm) for years in (3, 5)]


def _with_bare_ticks(labels, ticks):
    """A reader counts the ticks between two labels as even steps."""
    placed, found = sorted(labels.items(), key=lambda each: each[1]), dict(labels)
    for (first, start), (last, end) in pairwise(placed):
        between = [x for x in ticks if start < x < end]
        found |= dict(zip(np.linspace(first, last, len(between) + 2)[1:-1], between, strict=True))
    return found
