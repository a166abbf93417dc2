"""The first format, which was made without Alembic."""

revision = "1"
down_revision = None


def upgrade() -> None:
    """There is nothing older."""
