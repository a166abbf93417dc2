"""The database's tables. Times are seconds since 1970."""

from enum import StrEnum

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

FORMAT = 1

metadata = MetaData()


class Standing(StrEnum):
    """What became of a file. Only one version of an instance is current."""

    CURRENT = "current"
    PENDING = "pending"  # its UID was already there, and the two are yet to be compared
    REPEAT = "repeat"
    REPLACED = "replaced"
    QUARANTINED = "quarantined"


data_format = Table("data_format", metadata, Column("version", Integer, nullable=False))

cases = Table(
    "cases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("patient_id", Text, nullable=False),
    Column("issuer", Text, nullable=False),
    Column("revision", Integer, nullable=False, default=0),  # goes up with every change of input
    Column("assessed_revision", Integer),  # the one that state and detail speak of
    Column("due_at", Float, index=True),  # when to look at it next
    Column("job", Text, index=True),  # the workflow that is looking at it
    Column("state", Text, nullable=False, default="waiting"),
    Column("detail", JSON, nullable=False, default=[]),
    Column("withdrawn_because", Text),
    UniqueConstraint("patient_id", "issuer"),
)

instances = Table(
    "instances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("case_id", ForeignKey("cases.id"), index=True),
    Column("uid", Text, nullable=False),
    Column("series_uid", Text, nullable=False, index=True),
    Column("role", Text, nullable=False),
    Column("patient", JSON, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("standing", Text, nullable=False),
    Column("aside", Boolean, nullable=False, default=False),
    Column("received_at", Float, nullable=False),
    UniqueConstraint("uid", "sha256"),
)

records = Table(
    "records",
    metadata,
    Column("patient_id", Text, primary_key=True),
    Column("issuer", Text, primary_key=True),
    Column("content", Text, nullable=False),
    Column("imported_at", Float, nullable=False),
)

reports = Table(
    "reports",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("case_id", ForeignKey("cases.id"), nullable=False, index=True),
    Column("uid", Text, nullable=False, unique=True),
    Column("sha256", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("result", JSON(none_as_null=True)),  # null for a withdrawal
    Column("created_at", Float, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("report_id", ForeignKey("reports.id"), primary_key=True),
    Column("destination", Text, primary_key=True),
    Column("delivered_at", Float),
    Column("error", Text),
    Index("ix_deliveries_queue", "destination", "delivered_at"),
)
