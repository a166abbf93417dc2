"""Has a child process decode and draw, so that the receiving one stays small."""

import logging
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from ecorad_node.errors import NodeError
from ecorad_node.work.isolation import JobError, run_isolated

log = logging.getLogger(__name__)

DRAWING = "ecorad_node.console.drawing"
TIMEOUT_S = 120
_ROOM = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class Figures:
    """`sheet` is what the printout says. `pictures` has a caption and a PNG for each name."""

    sheet: dict[str, Any]
    pictures: dict[str, tuple[str, bytes]]


def made(function: str, *arguments: Any) -> Any:
    """`function` is `module:name`. It may return a NodeError, which is then raised here."""
    try:
        with _ROOM:
            value = run_isolated(TIMEOUT_S, function, *arguments)
    except JobError as error:
        log.error("The console's call of %s failed: %s.", function, error)
        raise HTTPException(503, "The node could not do it. Its log says why.") from None
    if isinstance(value, NodeError):
        raise value
    return value


@lru_cache(maxsize=16)
def figures(data: Path, report_uid: str) -> Figures:
    """A report never changes, and an open page asks for it every few seconds."""
    found: Figures = made(f"{DRAWING}:figures", data, report_uid)
    return found
