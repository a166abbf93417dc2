"""Remembers measurements under a hash of their inputs."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from ecorad_node.files import write_durably

T = TypeVar("T")


class Memo(Generic[T]):
    """One measurement. With it, a late stage makes a new report without a look at any pixel.

    The key names the method and not the software's version, because a closed case must outlive
    upgrades. So whatever changes a value, or the form of `kind`, must change the key too.
    """

    def __init__(self, folder: Path | None, key: Iterable[str], kind: Any) -> None:
        name = hashlib.sha256("\0".join(key).encode()).hexdigest()
        self._path = folder / f"{name}.json" if folder else None
        self._adapter: TypeAdapter[T] = TypeAdapter(kind)

    @property
    def is_known(self) -> bool:
        return bool(self._path and self._path.exists())

    def get(self, compute: Callable[[], T]) -> T:
        if self._path is None:
            return compute()
        self.keep(compute)
        return self._adapter.validate_json(self._path.read_bytes())

    def keep(self, compute: Callable[[], T]) -> None:
        """Without a folder, nothing is computed."""
        if self._path and not self.is_known:
            write_durably(self._path, self._adapter.dump_json(compute()))

    def put(self, value: T) -> T:
        """Returns it as it will be recalled. One that could not be is an error now."""
        content = self._adapter.dump_json(value)
        recalled = self._adapter.validate_json(content)
        if self._path:
            write_durably(self._path, content)
        return recalled

    def recall(self) -> T | None:
        """None if it was never kept, or is damaged."""
        with suppress(FileNotFoundError, ValidationError):
            return self._adapter.validate_json(self._path.read_bytes()) if self._path else None
        return None
