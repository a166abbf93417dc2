"""The PDF and the pictures that were made with each report."""

from typing import Any

from sqlalchemy import Connection, Row, select

from ecorad_node.settings.peers import Output
from ecorad_node.store import trash
from ecorad_node.store.schema import documents, reports


def of(db: Connection, report_uid: str, output: str) -> list[Row[Any]]:
    """Those whose files are still kept, in order."""
    query = select(documents).join(reports).where(reports.c.uid == report_uid)
    query = query.where(documents.c.output == output, documents.c.file.is_not(None))
    return list(db.execute(query.order_by(documents.c.number)))


def with_subregions(db: Connection, case_id: int) -> Row[Any] | None:
    """The report that the case's newest sub-region series was made with."""
    query = select(reports).join(documents).where(documents.c.output == Output.SUBREGIONS)
    query = query.where(reports.c.case_id == case_id).order_by(reports.c.id.desc())
    return db.execute(query.limit(1)).first()


def drop_pictures(db: Connection, case_id: int) -> None:
    """They are large, and all have been delivered. Their rows stay, so that none is made again."""
    made = select(reports.c.id).where(reports.c.case_id == case_id)
    which = documents.c.report_id.in_(made) & (documents.c.output != Output.PDF)
    trash.add(db, filter(None, db.scalars(select(documents.c.file).where(which))))
    db.execute(documents.update().where(which).values(file=None))


def erase(db: Connection, case_id: int) -> None:
    made = select(reports.c.id).where(reports.c.case_id == case_id)
    gone = documents.delete().where(documents.c.report_id.in_(made)).returning(documents.c.file)
    trash.add(db, filter(None, db.scalars(gone).all()))
