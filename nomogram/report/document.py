"""A report's parts, and the files that they become."""

import base64
import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from nomogram.cells import as_cell
from nomogram.errors import ModelError


@dataclass(frozen=True)
class Number:
    """A value, perhaps with its 95% limits. NaN means that it cannot be estimated."""

    value: float
    limits: tuple[float, float] | None = None
    digits: int = 3

    def __str__(self) -> str:
        if not self.limits or math.isnan(self.value):
            return self._shown(self.value)
        return f"{self._shown(self.value)} ({' to '.join(map(self._shown, self.limits))})"

    def _shown(self, value: float) -> str:
        if math.isnan(value):
            return "n/a"
        return f"{value:{f'z.{self.digits}f' if abs(value) < 1e5 else '.1e'}}".replace("-", "−")


class P(Number):
    def __str__(self) -> str:
        return "<0.001" if self.value < 0.001 else super().__str__()


Cell = str | int | float | Number


@dataclass(frozen=True)
class Table:
    """The page shows the first `shown` rows, and the CSV file holds them all."""

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    shown: int | None = None


@dataclass(frozen=True)
class Plot:
    svg: bytes
    numbers: Table


Block = str | Table | Plot


@dataclass(frozen=True)
class Section:
    """Its files' names begin with `prefix`."""

    title: str
    blocks: Sequence[Block] = ()
    parts: Sequence["Section"] = ()
    prefix: str = ""


def attempt(title: str, blocks: Iterator[Block]) -> Section:
    """A small cohort may not bear every analysis. That costs the analysis, and not the report."""
    done: list[Block] = []
    try:
        done.extend(blocks)
    except ModelError as error:
        done.append(f"This cannot be {'finished' if done else 'done'} here. {error}")
    return Section(title, done)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.casefold()).strip("-")[:40]


def render(title: str, verdict: Sequence[str], sections: Sequence[Section]) -> dict[str, bytes]:
    """Return every file of the report, by its path. The verdict's first line is its headline."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = lambda x: str(Number(x) if isinstance(x, float) else x)
    # As an image, a figure can neither run a script nor clash with another's ids.
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["plot"] = lambda block: isinstance(block, Plot)
    template = environment.get_template("report.html.jinja")
    page = template.render(title=title, verdict=verdict, sections=sections)
    return {**dict(_files(sections, "")), "report.html": page.encode()}


def _files(sections: Iterable[Section], outer: str) -> Iterator[tuple[str, bytes]]:
    for section in sections:
        prefix = outer + section.prefix
        for block in section.blocks:
            if isinstance(block, Plot):
                yield f"figures/{prefix}{block.numbers.name}.svg", block.svg
                yield f"figures/{prefix}{block.numbers.name}.csv", as_csv(block.numbers)
            elif isinstance(block, Table):
                yield f"tables/{prefix}{block.name}.csv", as_csv(block)
        yield from _files(section.parts, prefix)


def as_csv(table: Table) -> bytes:
    """A column with limits becomes three."""
    wide = [
        any(isinstance(cell := row[i], Number) and cell.limits for row in table.rows)
        for i in range(len(table.header))
    ]
    header: list[str] = []
    for name, limits in zip(table.header, wide, strict=True):
        header += [name, f"{name} low", f"{name} high"] if limits else [name]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_cell, header))
    for row in table.rows:
        values: list[str | float] = []
        for cell, limits in zip(row, wide, strict=True):
            known = cell.limits if isinstance(cell, Number) else None
            values.append(cell.value if isinstance(cell, Number) else cell)
            values += (known or ("", "")) if limits else ()
        writer.writerow(map(_in_full, values))
    return text.getvalue().encode()


def _in_full(value: str | float) -> str:
    if isinstance(value, str):
        return as_cell(value)
    return "" if math.isnan(value) else f"{value:.8g}"
