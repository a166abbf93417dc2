"""Writes that survive a power cut: a file is either whole under its name, or absent."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_durably(source: Path, target: Path) -> None:
    """Both must be on one disk."""
    sync(source)
    if not target.parent.exists():
        target.parent.mkdir(mode=0o700, exist_ok=True)
        sync(target.parent.parent)
    source.replace(target)
    sync(target.parent)


def write_durably(target: Path, content: bytes, mode: int = 0o600) -> None:
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        sync(target.parent.parent)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            with suppress(PermissionError):  # a Windows share has modes of its own
                os.fchmod(descriptor, mode)
        move_durably(Path(name), target)
    except OSError:
        Path(name).unlink(missing_ok=True)
        raise


def replace_set(folder: Path, files: dict[str, bytes]) -> None:
    """Write files by their relative paths, and remove any that only the last such call wrote."""
    listing = folder / ".written"
    for name in set(listing.read_text().splitlines() if listing.exists() else ()) - files.keys():
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    for name, content in (files | {listing.name: "\n".join(files).encode()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
