"""Tolerant access to attributes that may be absent, empty or nested."""

import re
from contextlib import suppress
from datetime import date
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue

SEXES = {"F": "female", "M": "male", "O": "other sex"}


def text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value).strip()


def items(dataset: Dataset, *path: str) -> list[Dataset]:
    """Every item at the end of a path of nested sequences."""
    found = [dataset]
    for keyword in path:
        found = [item for parent in found for item in parent.get(keyword) or ()]
    return found


def uids(datasets: list[Dataset], keyword: str) -> frozenset[str]:
    return frozenset(text(each, keyword) for each in datasets) - {""}


def meanings(dataset: Dataset, *path: str) -> list[str]:
    return [text(code, "CodeMeaning") for code in items(dataset, *path)]


def first_date(*values: str) -> date | None:
    """The first of these DA or DT values that holds a whole date."""
    for value in values:
        if parts := re.match(r"(\d{4})([.-]?)(\d\d)\2(\d\d)", value):  # -0500 is a time zone
            with suppress(ValueError):
                return date(int(parts[1]), int(parts[3]), int(parts[4]))
    return None


def frame_group(dataset: Dataset, frame: int, sequence: str) -> Dataset:
    """A frame's functional group. A single-frame image keeps the same attributes at its top."""
    for groups, index in (
        (dataset.get("PerFrameFunctionalGroupsSequence"), frame),
        (dataset.get("SharedFunctionalGroupsSequence"), 0),
    ):
        if groups and (found := groups[index].get(sequence)):
            return found[0]
    return dataset


def required(dataset: Dataset, keyword: str) -> Any:
    value = dataset.get(keyword)
    if value is None or value == "":
        raise ValueError(f"it has no {keyword}")
    return value


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def dataset_of(**attributes: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def person_name(written: str) -> str:
    """`Wang^XiaoDong=王^小東` is `Wang, XiaoDong · 王 小東`."""
    spellings = []
    for number, group in enumerate(written.split("=")):
        family, *rest = (part.strip() for part in group.split("^"))
        parts = [family, " ".join(filter(None, rest))]
        spellings.append((" " if number else ", ").join(filter(None, parts)))
    return " · ".join(filter(None, spellings))
