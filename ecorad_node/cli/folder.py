"""What all commands on a data folder share. They work whether its node is running or not."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from ecorad_node.store.folder import Folder

Data = Annotated[Path, Option(help="The node's data folder.")]


def user() -> str:
    """Who the audit trail says it was. A container's user may have no name."""
    name = str(os.getuid())
    with suppress(KeyError):
        name = pwd.getpwuid(os.getuid()).pw_name
    return f"user {name}" + (f" for {by}" if (by := os.getenv("SUDO_USER")) else "")


@contextmanager
def opened(data: Path, *, create: bool = False) -> Iterator["Folder"]:
    """A new folder gets SQLite, unless `ECORAD_DATABASE` is set."""
    from ecorad_node.store.folder import is_data_folder, open_folder

    url = None
    if create and not is_data_folder(data):
        from ecorad_node.settings import load_settings

        url = load_settings().database
    os.umask(0o077)
    with open_folder(data, create=create, url=url) as folder:
        yield folder
