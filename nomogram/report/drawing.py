"""What all figures share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from nomogram.report.document import Plot, Table

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#7a838c"
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ecorad",  # the same report has the same bytes
    "text.parse_math": False,  # a column's name may hold a dollar sign
}


@contextmanager
def canvas(width_in: float, height_in: float) -> Iterator[Figure]:
    """Call `finish` within the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text
        yield Figure((width_in, height_in), layout="constrained")


def finish(figure: Figure, numbers: Table) -> Plot:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(content.getvalue(), numbers)


def label(text: str, most: int = 44) -> str:
    """Text from a user's table, made fit for an axis."""
    shown = "".join(c if c.isprintable() else " " for c in text)
    return shown if len(shown) <= most else f"{shown[: most // 2 - 1]}…{shown[-most // 2 :]}"
