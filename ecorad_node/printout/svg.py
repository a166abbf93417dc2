"""Line drawings in millimetres. They are styled by attributes alone, so a web page can hold one."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, tostring

from ecorad_node.printout.fonts import TEXT
from ecorad_node.printout.typeset import Graphic

INK, GREY, PALE, WHITE = "#16202a", "#59636e", "#c9d0d6", "#ffffff"
ACCENT = "#0b5394"
DASHED = "1 0.7"
TEXT_MM = 2.7

Anchor = Literal["start", "middle", "end"]


def number(value: float, form: str = "g", sign: str = "") -> str:
    return format(value, f"{sign}z{form}").replace("-", "−")


def width_mm(text: str, size_mm: float = TEXT_MM) -> float:
    """Near enough for figures, which are half as wide as the font is high."""
    return 0.5 * size_mm * len(text)


class Drawing:
    """`title` is what a screen reader says."""

    def __init__(self, width_mm: float, height_mm: float, title: str) -> None:
        self._root = Element(
            "svg",
            {"font-family": f"'{TEXT}', sans-serif"},
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width_mm:g} {height_mm:g}",
            role="img",
        )
        SubElement(self._root, "title").text = title

    def _add(self, tag: str, **values: float | str) -> Element:
        attributes = {
            name.replace("_", "-"): x if isinstance(x, str) else f"{x:.3f}"
            for name, x in values.items()
        }
        return SubElement(self._root, tag, attributes)

    def line(
        self,
        points: Iterable[tuple[float, float]],
        colour: str = INK,
        width_mm: float = 0.2,
        dashes: str = "none",
    ) -> None:
        self._add(
            "polyline",
            points=" ".join(f"{x:.3f},{y:.3f}" for x, y in points),
            fill="none",
            stroke=colour,
            stroke_width=width_mm,
            stroke_dasharray=dashes,
        )

    def box(self, x: float, y: float, width: float, height: float, fill: str) -> None:
        self._add("rect", x=x, y=y, width=width, height=height, fill=fill)

    def photograph(self, jpeg: bytes, width: float, height: float) -> None:
        href = f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
        self._add("image", href=href, width=width, height=height)

    def dot(self, x: float, y: float, fill: str = ACCENT, radius: float = 0.95) -> None:
        self._add("circle", cx=x, cy=y, r=radius, fill=fill, stroke=ACCENT, stroke_width=0.25)

    def diamond(self, x: float, y: float) -> None:
        """The sign of whatever is exploratory."""
        corners = f"M{x - 1.1:.3f},{y:.3f} l1.1,-1.1 l1.1,1.1 l-1.1,1.1 z"
        self._add("path", d=corners, fill=WHITE, stroke=INK, stroke_width=0.25)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: Anchor = "middle",
        size_mm: float = TEXT_MM,
        colour: str = INK,
        *,
        bold: bool = False,
    ) -> None:
        """`y` is half way up a capital letter."""
        self._add(
            "text",
            x=x,
            y=y + 0.33 * size_mm,
            text_anchor=anchor,
            font_size=size_mm,
            font_weight="700" if bold else "500",  # at 400, Typst takes the font's thinnest weight
            fill=colour,
        ).text = text

    @property
    def svg(self) -> str:
        return tostring(self._root, encoding="unicode")

    @property
    def graphic(self) -> Graphic:
        return Graphic(self.svg)
