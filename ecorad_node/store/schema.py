"""The database's tables. Times are seconds since 1970.

A change here needs a higher `FORMAT`, and a migration with that number.
"""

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
    false,
    true,
)

FORMAT = 4

metadata = MetaData()


class Standing(StrEnum):
    """What became of a file. Only one version of an instance is current."""

    CURRENT = "current"
    PENDING = "pending"  # its UID was already there, and the two are yet to be compared
    REPEAT = "repeat"
    REPLACED = "replaced"
    QUARANTINED = "quarantined"


class Lane(StrEnum):
    """Each kind of job has a queue of its own, so that slow work holds up no report."""

    REPORT = "report"
    SLIDES = "slides"
    TIDY = "tidy"
    WITHDRAWAL = "withdrawal"  # of a report that a failed job has left out of date


data_format = Table("data_format", metadata, Column("version", Integer, nullable=False))

site = Table(  # one row: what the node last started with, which its workers follow
    "site",
    metadata,
    Column("software", Text, nullable=False),
    Column("settings", Text, nullable=False),
)

cases = Table(
    "cases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("patient_id", Text, nullable=False),
    Column("issuer", Text, nullable=False),
    Column("revision", Integer, nullable=False, default=0),  # a rise voids a job that is under way
    Column("state", Text, nullable=False, default="waiting"),
    Column("detail", JSON, nullable=False, default=[]),
    Column("withdrawn_because", Text),
    Column("rulings", JSON(none_as_null=True)),  # what people have decided about its holds
    Column("model", Text),  # the checksum of one that an operator chose for it
    Column("recheck_at", Float, index=True),  # when to give up on missing slices
    Column("received_at", Float),  # of its newest image
    Column("swept", Boolean, nullable=False, server_default=false()),  # nothing is left to expire
    Column("expired", Boolean, nullable=False, server_default=false()),  # some series have
    Column("closed_at", Float),
    Column("names", Text, nullable=False, server_default=""),  # all that its files gave, for search
    Column("needs", Text, nullable=False, server_default=""),  # words, each of them a `Need`
    Column(
        "outdated", Boolean, nullable=False, server_default=false()
    ),  # input is yet to be assessed
    UniqueConstraint("patient_id", "issuer"),
    Index("ix_cases_state", "state", "id"),
    Index("ix_cases_open", "closed_at", "state"),
    Index("ix_cases_unswept", "swept", "received_at"),
)

# An erased case keeps its row and nothing in it, so that its number is never used again.
ERASED = "erased"
LIVING = cases.c.state != ERASED

jobs = Table(  # a row is due, running or failed, and goes when it is none of these
    "jobs",
    metadata,
    Column("case_id", ForeignKey("cases.id"), primary_key=True),
    Column("lane", Text, primary_key=True),
    Column("due_at", Float),
    Column("backlog", Boolean, nullable=False, default=False),  # it lets new input go first
    Column("workflow", Text, index=True),
    Column("beat", Integer, nullable=False, default=0),  # rises while some process is running it
    Column("failure", Text),
    Index("ix_jobs_due", "lane", "backlog", "due_at"),
)

instances = Table(
    "instances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("case_id", ForeignKey("cases.id"), index=True),  # none for objects that we ignore
    Column("uid", Text, nullable=False),
    Column("series_uid", Text, nullable=False, index=True),
    Column("role", Text, nullable=False),
    Column("patient", JSON, nullable=False),
    Column("sha256", Text, nullable=False),  # as received, which is how reports know it
    Column("standing", Text, nullable=False),
    Column("aside", Boolean, nullable=False, default=False),
    Column("received_at", Float, nullable=False),
    Column("file", Text, nullable=False, server_default="", index=True),  # the SHA-256 on disk
    Column("has_pixels", Boolean, nullable=False, server_default=true()),
    Column("sender", Text, nullable=False, server_default=""),
    UniqueConstraint("uid", "sha256"),
)

trash = Table("trash", metadata, Column("file", Text, nullable=False))  # to delete, if unused

records = Table(
    "records",
    metadata,
    Column("patient_id", Text, primary_key=True),
    Column("issuer", Text, primary_key=True),
    Column("content", Text, nullable=False),
    Column("imported_at", Float, nullable=False),
    Column("has_case", Boolean, nullable=False, server_default=false()),
    Index("ix_records_alone", "has_case", "imported_at"),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("patient_id", Text, primary_key=True),
    Column("issuer", Text, primary_key=True),
    Column("os_months", Float, nullable=False),
    Column("os_event", Boolean, nullable=False),
    Column("recorded_at", Float, nullable=False),
)

stagings = Table(  # the FHIR observations seen, so that an older one cannot replace a newer
    "stagings",
    metadata,
    Column("patient_id", Text, primary_key=True),
    Column("issuer", Text, primary_key=True),
    Column("content", Text, nullable=False),
)

searches = Table(  # patients to ask the archives about
    "searches",
    metadata,
    Column("patient_id", Text, primary_key=True),
    Column("issuer", Text, primary_key=True),
    Column("wanted", JSON, nullable=False),  # UIDs of series, or of studies whose CT is needed
    Column("fetched", JSON, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("began_at", Float, nullable=False),
    Column("due_at", Float, nullable=False, index=True),
    Column("error", Text),
)

reports = Table(  # and the outlines that the node writes, which share their queues
    "reports",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("case_id", ForeignKey("cases.id"), nullable=False, index=True),
    Column("uid", Text, nullable=False, unique=True),
    Column("sha256", Text, nullable=False, index=True),
    Column("fingerprint", Text, nullable=False),
    Column("result", JSON(none_as_null=True)),  # null for a withdrawal or an outline
    Column("created_at", Float, nullable=False),
    Column("rule", Text),  # the name of the routing rule, if one chose its way
    Column("is_outline", Boolean, nullable=False, server_default=false()),
    Column("approval", JSON(none_as_null=True)),  # of an outline, unless it is a draft
)

IS_REPORT = ~reports.c.is_outline

documents = Table(  # the PDF and the pictures that were made with a report
    "documents",
    metadata,
    Column("report_id", ForeignKey("reports.id"), primary_key=True),
    Column("output", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("uid", Text, nullable=False),
    Column("file", Text, index=True),  # null for a picture, once its case has closed
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("report_id", ForeignKey("reports.id"), primary_key=True),
    Column("destination", Text, primary_key=True),
    Column("output", Text, primary_key=True),
    Column("sent_at", Float),  # while the archive is yet to commit to it
    Column("transaction_uid", Text, index=True),
    Column("delivered_at", Float),
    Column("error", Text),
    Index("ix_deliveries_queue", "delivered_at", "destination"),
)

UNDELIVERED = deliveries.c.delivered_at.is_(None)

# Every column that names a stored file.
FILES = (instances.c.file, reports.c.sha256, documents.c.file)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sha256", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("created_at", Float, nullable=False),
    Column("expires_at", Float),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),  # none for those who come by single sign-on
    Column("created_at", Float, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("name", ForeignKey("users.name"), nullable=False),
    Column("began_at", Float, nullable=False),
    Column("used_at", Float, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Float, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("case_id", Integer, index=True),
    Column("patient_id", Text, index=True),  # for a record, which may have no case
    Column("detail", Text, nullable=False),
)
