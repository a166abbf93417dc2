"""Routing rules. They are patterns that text is compared with, and nothing in them is run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.multival import MultiValue

from dicom_io.errors import reading
from dicom_io.instances import Instance, Role
from ecorad_node.settings.peers import Output, Section

MOST_COMPARED = 1024  # characters of a value


class Action(StrEnum):
    ACCEPT = "accept"
    REFUSE = "refuse"
    DISCARD = "discard"


def _tag(name: str) -> int:
    if numbers := re.fullmatch(r"\(?([0-9a-fA-F]{4}),([0-9a-fA-F]{4})\)?", name):
        return int(numbers[1] + numbers[2], 16)
    tag = tag_for_keyword(name) if name else None
    if tag is None or dictionary_VR(tag) == "SQ":
        raise ValueError(f"{name!r} is not a text attribute such as Modality or (0008,0060)")
    return tag


def _attribute(name: str) -> str:
    _tag(name)
    return name


def _listed(value: object) -> object:
    return [
        str(x) if type(x) is int else x for x in (value if isinstance(value, list) else [value])
    ]


def _as_table(value: object) -> object:
    """A plain list of destinations gives each all that it can take."""
    if isinstance(value, list | tuple) and all(isinstance(x, str) for x in value):
        return dict.fromkeys(value, ())
    return value


Patterns = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
Conditions = dict[Annotated[str, AfterValidator(_attribute)], Patterns]
SendTo = Annotated[dict[str, tuple[Output, ...]], BeforeValidator(_as_table)]


class Rule(Section):
    """It fits a file if the sender and all of `tags` match, and none of `unless` does."""

    name: str = Field(min_length=1, max_length=64, description="No two rules may share one.")
    sender: Patterns = Field(
        ("*",),
        description="Patterns for `NAME` or `NAME@ADDRESS`. The name is an AE title, a token's, "
        "a DICOMweb peer's, `watched-folder`, or `console user NAME`.",
    )
    tags: Conditions = Field(
        {},
        description='All must match. A key is a keyword or `"(0008,0060)"`, outside any sequence.',
    )
    unless: Conditions = Field({}, description="As `tags`, but none may match.")
    action: Action = Field(
        Action.ACCEPT,
        description="A refusal has status 0124. To discard is to answer success and keep nothing.",
    )
    model: Path | None = Field(None, description="In place of the top-level one.")
    send_to: SendTo | None = Field(None, description="In place of the top-level one.")
    marks_tumour: bool = Field(
        False, description="A line in such a file is the tumour's diameter, even without a label."
    )

    @model_validator(mode="after")
    def _has_no_idle_part(self) -> Self:
        if self.action is not Action.ACCEPT and (self.model or self.send_to or self.marks_tumour):
            raise ValueError(
                f"a rule that says {self.action} has no use for model, send_to or marks_tumour"
            )
        return self

    def objections(self, instance: Instance, sender: str) -> Iterator[str]:
        """Why it does not fit. `sender` is `NAME@HOST`. These quote the file, so log none."""
        if not _matches([sender, sender.rpartition("@")[0] or sender], self.sender):
            yield f"the sender {sender!r} is not {_either(self.sender)}"
        for conditions, wanted in ((self.tags, True), (self.unless, False)):
            for name, patterns in conditions.items():
                with reading(instance.name):
                    values = _values(instance.top, _tag(name))
                if _matches(values, patterns) != wanted:
                    verdict = f"not {_either(patterns)}" if wanted else "which it excepts"
                    yield f"{name} is {values[0]!r}, {verdict}"


def first_rule(rules: Sequence[Rule], instance: Instance, sender: str) -> Rule | None:
    return next((rule for rule in rules if not any(rule.objections(instance, sender))), None)


def marks_tumour(rules: Sequence[Rule], instance: Instance, sender: str = "") -> bool:
    """No image or outline can be a measurement, so the rules are not tried on those."""
    rule = first_rule(rules, instance, sender) if instance.role is Role.OTHER else None
    return bool(rule and rule.marks_tumour)


def case_rule(rules: Sequence[Rule], inputs: Iterable[tuple[Instance, str]]) -> Rule | None:
    """Of the rules that accept a report's inputs, the one that stands first in the file."""
    fitting = [first_rule(rules, instance, sender) for instance, sender in inputs] if rules else []
    return next((x for x in rules if x.action is Action.ACCEPT and x in fitting), None)


def _values(dataset: Dataset, tag: int) -> list[str]:
    """The whole value, and then each of its parts. An absent attribute is empty."""
    value = dataset[tag].value if tag in dataset else None
    if isinstance(value, bytes):  # a private attribute, sent without its type
        value = value[:MOST_COMPARED].decode("latin-1").rstrip("\0")
    parts = list(value) if isinstance(value, MultiValue) else ["" if value is None else value]
    texts = [str(part).strip() for part in parts]
    return [text[:MOST_COMPARED] for text in ("\\".join(texts), *texts)]


def _matches(values: Sequence[str], patterns: Sequence[str]) -> bool:
    """Only `*` and `?` are special, and letter case is ignored."""
    return any(
        fnmatchcase(value.casefold(), pattern.casefold().replace("[", "[[]"))
        for value in values
        for pattern in patterns
    )


def _either(patterns: Sequence[str]) -> str:
    return " or ".join(map(repr, patterns))
