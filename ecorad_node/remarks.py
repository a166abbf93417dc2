"""Where a case stands, and why. Unlike a result, these need none of the feature code."""

from dataclasses import dataclass, field
from enum import StrEnum


class State(StrEnum):
    WAITING = "waiting"
    HELD = "held"
    REPORTED = "reported"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"


@dataclass
class Remarks:
    """What the steps of the pipeline have to say beside their findings.

    `assumptions` and `notes` go into the report. `waiting` and `refused` are for the operator:
    what would let the case go further, and which files cannot be used. `wanted` holds the UIDs of
    series, or of studies with a CT, that an archive should be asked for.
    """

    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    wanted: set[str] = field(default_factory=set)
    slices_may_follow: bool = False
    needs_pixels: bool = False
    slides_pending: bool = False
