"""Picks the tumour's diameter among the measurements that a viewer has saved."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dicom_io.errors import AmbiguousError, DicomError
from dicom_io.instances import Instance, Role
from dicom_io.lines import Line, read_lines
from ecorad_node.rules.labels import Says, by_words, sites_of
from nomogram.anatomy import Site


def with_role(instance: Instance, marked: bool) -> Instance:
    """A file joins a case as a measurement if a label in it, or a rule, has `marked` a tumour."""
    if instance.role is Role.OTHER and instance.patient.id:
        with suppress(DicomError):
            possible = _possible(read_lines(instance))
            if any(marked or _is_named(each) for each in possible):
                return replace(instance, role=Role.MEASUREMENT)
    return instance


def tumour_line(measurement: Instance) -> Line:
    """Of lines that cross, such as a long and a short axis, it is the longest."""
    possible = _possible(read_lines(measurement))
    lines = list(filter(_is_named, possible)) or possible
    if not lines:
        raise DicomError(f"{measurement.name}: it holds no line across a colorectal tumour.")
    longest = max(lines, key=_length)
    if not all(_lies_with(each, longest) for each in lines):
        raise AmbiguousError(
            f"{measurement.name}: it is unclear which of its {len(lines)} lines is the tumour's "
            "diameter. Label just one of them Tumour, and send it again."
        )
    return longest


def is_rectal(line: Line) -> bool:
    return Site.RECTUM in sites_of(line.labels, line.sites)


def _possible(lines: Sequence[Line]) -> list[Line]:
    return [
        each
        for each in lines
        if Says.OTHER not in map(by_words, each.labels)
        and Site.ELSEWHERE not in sites_of(each.labels, each.sites)
    ]


def _is_named(line: Line) -> bool:
    return Says.TUMOUR in map(by_words, line.labels)


def _length(line: Line) -> float:
    return float(np.linalg.norm(line.ends[1] - line.ends[0]))


def _lies_with(line: Line, longest: Line) -> bool:
    """Its middle is within the circle that the longest is a diameter of."""
    if line.frame != longest.frame:
        return False
    apart = np.linalg.norm(line.ends.mean(axis=0) - longest.ends.mean(axis=0))
    return bool(apart <= _length(longest) / 2)
