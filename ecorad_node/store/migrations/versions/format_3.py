"""Adds the node's own outlines, and says what each case needs as data."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

# Format 2 had this only in the words of a case's detail.
NEEDS = {
    "stage": ("%Waiting for: A clinical record%", "%Waiting for: % clinical record.%"),
    "identity": ("%confirm that they are one patient%",),
    "record": ("%between the clinical record and%",),
    "segment": ("%or choose%", "%is a colorectal tumour%"),
    "review": ("%A person to edit or approve%",),
}


def upgrade() -> None:
    is_outline = sa.Column("is_outline", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("reports", is_outline)
    op.add_column("reports", sa.Column("approval", sa.JSON))
    op.add_column("cases", sa.Column("needs", sa.Text, nullable=False, server_default=""))
    cases = sa.table("cases", sa.column("detail"), sa.column("needs", sa.Text))
    for need, patterns in NEEDS.items():
        said = sa.or_(*map(sa.cast(cases.c.detail, sa.Text).like, patterns))
        op.execute(cases.update().where(said).values(needs=cases.c.needs + f"{need} "))
