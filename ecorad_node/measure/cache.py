"""Remembers measurements under a hash of their inputs."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from ecorad_node import __version__
from ecorad_node.files import write_durably

T = TypeVar("T")


def cached(folder: Path | None, key: Iterable[str], kind: type[T], compute: Callable[[], T]) -> T:
    """A late stage then makes a new report without another look at the slides."""
    if folder is None:
        return compute()
    name = hashlib.sha256("\0".join([__version__, *key]).encode()).hexdigest()
    path, adapter = folder / name[:2] / f"{name}.json", TypeAdapter(kind)
    if not path.exists():
        write_durably(path, adapter.dump_json(compute()))
    return adapter.validate_json(path.read_bytes())
