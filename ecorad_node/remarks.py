"""Where a case stands, and why. Unlike a result, these need none of the feature code."""

from dataclasses import dataclass, field
from enum import StrEnum


class State(StrEnum):
    WAITING = "waiting"
    HELD = "held"
    REPORTED = "reported"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"


class Need(StrEnum):
    """What a person can do to let a case go on."""

    STAGE = "stage"
    REVIEW = "review"  # of a machine's outline
    IDENTITY = "identity"
    RECORD = "record"  # it conflicts with the images
    SEGMENT = "segment"
    SURGERY = "surgery"  # its date or accession number, to know the resection's slides
    SLIDE = "slide"  # one could not be read, and may be tried again


@dataclass
class Remarks:
    """What the steps of the pipeline have to say beside their findings.

    `assumptions` and `notes` go into the report. `waiting` and `refused` are for the operator:
    what would let the case go further, and which files cannot be used. So is `undrafted`: why a
    measurement gives no draft. `wanted` holds the UIDs of series, or of studies with a CT, that an
    archive should be asked for, and `outlined` those of the series that a person has outlined.
    """

    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    undrafted: list[str] = field(default_factory=list)
    needs: set[Need] = field(default_factory=set)
    wanted: set[str] = field(default_factory=set)
    outlined: set[str] = field(default_factory=set)
    slices_may_follow: bool = False
    needs_pixels: bool = False
    slides_pending: bool = False

    def wait(self, need: Need, what: str) -> None:
        self.needs.add(need)
        self.waiting.append(what)
