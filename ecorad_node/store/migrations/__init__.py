"""Brings a data folder up to date. Each Alembic revision is named for the format that it makes."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from ecorad_node.store.schema import FORMAT, data_format


def migrate(db: Connection, folder: Path, version: int) -> None:
    """All of it happens in the caller's transaction, so a failure changes no row."""
    config = Config(attributes={"connection": db, "folder": folder})
    config.set_main_option("script_location", f"{__name__}:.")
    command.stamp(config, str(version))
    command.upgrade(config, str(FORMAT))
    db.execute(data_format.update().values(version=FORMAT))
