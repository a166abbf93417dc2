"""Marks the cases whose input is yet to be assessed, and those that lack a date of surgery."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    outdated = sa.Column("outdated", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("cases", outdated)
    needs = sa.column("needs", sa.Text)
    cases = sa.table("cases", needs, *map(sa.column, ("id", "detail", "outdated")))
    jobs = sa.table("jobs", *map(sa.column, ("case_id", "lane", "backlog")))
    due = sa.select(jobs.c.case_id).where(jobs.c.lane == "report", jobs.c.backlog == sa.false())
    op.execute(cases.update().where(cases.c.id.in_(due)).values(outdated=sa.true()))
    said = sa.cast(cases.c.detail, sa.Text).like("%Waiting for: surgery_date or accession%")
    op.execute(cases.update().where(said).values(needs=cases.c.needs + " surgery"))
