"""A Structured Report as lines for a terminal."""

import textwrap
from collections.abc import Iterator

from pydicom import Dataset

from dicom_io.attributes import items, meanings


def listing(parent: Dataset, depth: int = 0) -> Iterator[str]:
    """A report's words and numbers, as a viewer would list them, less the 45 K values."""
    for item in items(parent, "ContentSequence"):
        (name,) = meanings(item, "ConceptNameCodeSequence")
        indent = "  " * depth
        if name == "Tracking Identifier":
            yield ""
            yield item.TextValue.rpartition(":")[2]
        elif item.ValueType == "CONTAINER":
            yield from [""] * (name == "Qualitative Evaluations")
            yield from listing(item, int(name == "Measurement Group"))
        elif item.RelationshipType == "CONTAINS" and _value(item) and not name.startswith("k_"):
            line = f"{indent}{name}: {_value(item)}"
            yield from textwrap.wrap(line, 100, subsequent_indent=f"{indent}  ")


def _value(item: Dataset) -> str:
    if item.ValueType != "NUM":
        return item.get("TextValue") or "".join(meanings(item, "ConceptCodeSequence"))
    measured = item.MeasuredValueSequence[0]
    (unit,) = meanings(measured, "MeasurementUnitsCodeSequence")
    value = f"{float(measured.NumericValue):g} {unit}".removesuffix(" no units")
    limits = [_value(x) for x in items(item, "ContentSequence")[:2] if x.ValueType == "NUM"]
    return f"{value} (95% CI {' to '.join(limits)})" if limits else value
