"""What a report's files are called, and when its sub-region series need not be made again."""

from collections.abc import Mapping
from typing import Any

from ecorad_node.settings.peers import Output

SUFFIXES = {Output.SR: ".dcm", Output.FHIR: ".fhir.json", Output.JSON: ".json"}


def file_name(report_uid: str, output: Output, number: int = 1) -> str:
    if output is Output.SUBREGIONS:
        return f"{report_uid}.{output}-{number:02}.dcm"
    return report_uid + SUFFIXES.get(output, f".{output}.dcm")


def show_same_ct(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two results, as JSON, have the same outline on the same images."""
    first, second = one.get("ct"), other.get("ct")
    parts = ("images", "outline", "segment_number")
    return bool(first and second and all(first[part] == second[part] for part in parts))
