"""The settings that the node last started with. Workers follow these, so all score alike."""

from sqlalchemy import select

from ecorad_node import __version__
from ecorad_node.errors import NodeError
from ecorad_node.settings import Settings, settings_from_json
from ecorad_node.store import audit, outbox
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import site


def publish(folder: Folder, settings: Settings) -> None:
    """They must be those that `Scoring.kept_in` returns."""
    row = {"software": __version__, "settings": settings.model_dump_json()}
    with folder.transaction() as db:
        changed = db.execute(select(site)).mappings().first() != row
        if changed:
            db.execute(site.delete())
            db.execute(site.insert(), row)
            audit.note(db, audit.NODE, "settings changed", detail=f"version {__version__}")
        # A job that was under way at the last change may have queued for a peer that had gone.
        if changed or {x.destination for x in outbox.queues(db)} - settings.destinations.keys():
            outbox.readdress(db, settings)


def published(folder: Folder) -> Settings:
    """Its models and its reference are names within `folder.models`."""
    with folder.reading() as db:
        row = db.execute(select(site)).first()
    if row is None or row.software != __version__:
        raise NodeError(
            f"{folder.path}: version {__version__} of `ecorad serve` must start on it first"
            + (f"; its node has version {row.software}." if row else ".")
        )
    return settings_from_json(row.settings)
