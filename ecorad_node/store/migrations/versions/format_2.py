"""Adds job lanes, routing, retention, access and the audit trail. Format 1 was SQLite only."""

import shutil
import time

import sqlalchemy as sa
from alembic import context, op

from ecorad_node.store.names import searchable

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _jobs()
    _cases()
    _files()
    _deliveries()
    _new_tables()
    _console()
    # A cache that could not be erased patient by patient. Every case still has its pixels.
    shutil.rmtree(context.config.attributes["folder"] / "features", ignore_errors=True)


def _flag(name: str, default: sa.ColumnElement[bool]) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=default)


def _jobs() -> None:
    op.create_table(
        "jobs",
        sa.Column("case_id", sa.Integer, sa.ForeignKey("cases.id"), primary_key=True),
        sa.Column("lane", sa.Text, primary_key=True),
        sa.Column("due_at", sa.Float),
        sa.Column("backlog", sa.Boolean, nullable=False),
        sa.Column("workflow", sa.Text, index=True),
        sa.Column("beat", sa.Integer, nullable=False),
        sa.Column("failure", sa.Text),
        sa.Index("ix_jobs_due", "lane", "backlog", "due_at"),
    )
    op.execute(
        "INSERT INTO jobs (case_id, lane, due_at, backlog, beat) SELECT id, 'report', 0, 0, 0 "
        "FROM cases WHERE due_at IS NOT NULL OR job IS NOT NULL OR state = 'failed'"
    )
    op.execute("UPDATE cases SET state = 'waiting', detail = '[]' WHERE state = 'failed'")


def _cases() -> None:
    for name in ("due_at", "job"):
        op.drop_index(f"ix_cases_{name}")
        op.drop_column("cases", name)
    op.drop_column("cases", "assessed_revision")
    for column in (
        sa.Column("rulings", sa.JSON),
        sa.Column("model", sa.Text),
        sa.Column("recheck_at", sa.Float, index=True),
        sa.Column("received_at", sa.Float),
        _flag("swept", sa.false()),
        _flag("expired", sa.false()),
        sa.Column("closed_at", sa.Float),
    ):
        op.add_column("cases", column)
    op.create_index("ix_cases_state", "cases", ["state", "id"])
    op.create_index("ix_cases_open", "cases", ["closed_at", "state"])
    op.create_index("ix_cases_unswept", "cases", ["swept", "received_at"])
    op.add_column("records", _flag("has_case", sa.false()))
    op.create_index("ix_records_alone", "records", ["has_case", "imported_at"])
    op.execute(
        "UPDATE records SET has_case = EXISTS (SELECT 1 FROM cases WHERE "
        "cases.patient_id = records.patient_id AND records.issuer IN ('', cases.issuer))"
    )
    # Nothing expired in format 1, so the clocks of retention start now.
    for update in (
        "UPDATE cases SET received_at = :now",
        "UPDATE instances SET received_at = :now WHERE case_id IS NULL",
    ):
        op.execute(sa.text(update).bindparams(now=time.time()))


def _files() -> None:
    for name in ("file", "sender"):
        op.add_column("instances", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column("instances", _flag("has_pixels", sa.true()))
    op.execute("UPDATE instances SET file = sha256")
    op.create_index("ix_instances_file", "instances", ["file"])
    op.add_column("reports", sa.Column("rule", sa.Text))
    op.create_index("ix_reports_sha256", "reports", ["sha256"])
    op.create_table("trash", sa.Column("file", sa.Text, nullable=False))


def _deliveries() -> None:
    op.drop_index("ix_deliveries_queue")
    op.rename_table("deliveries", "old_deliveries")
    op.create_table(
        "deliveries",
        sa.Column("report_id", sa.Integer, sa.ForeignKey("reports.id"), primary_key=True),
        sa.Column("destination", sa.Text, primary_key=True),
        sa.Column("output", sa.Text, primary_key=True),
        sa.Column("sent_at", sa.Float),
        sa.Column("transaction_uid", sa.Text, index=True),
        sa.Column("delivered_at", sa.Float),
        sa.Column("error", sa.Text),
        sa.Index("ix_deliveries_queue", "delivered_at", "destination"),
    )
    op.execute(
        "INSERT INTO deliveries (report_id, destination, output, delivered_at, error) "
        "SELECT report_id, destination, 'sr', delivered_at, error FROM old_deliveries"
    )
    op.drop_table("old_deliveries")


def _console() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password_hash", sa.Text),
        sa.Column("created_at", sa.Float, nullable=False),
    )
    op.create_table(
        "sessions",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, sa.ForeignKey("users.name"), nullable=False),
        sa.Column("began_at", sa.Float, nullable=False),
        sa.Column("used_at", sa.Float, nullable=False),
    )
    op.add_column("cases", sa.Column("names", sa.Text, nullable=False, server_default=""))
    named = "SELECT DISTINCT case_id, json_extract(patient, '$.name') FROM instances"
    add = sa.text("UPDATE cases SET names = names || ' ' || :name WHERE id = :id")
    for case_id, name in op.get_bind().execute(sa.text(named)).all():
        op.execute(add.bindparams(name=searchable(name), id=case_id or 0))


def _new_tables() -> None:
    def patient() -> list[sa.Column[str]]:
        return [sa.Column(name, sa.Text, primary_key=True) for name in ("patient_id", "issuer")]

    op.create_table(
        "site",
        sa.Column("software", sa.Text, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
    )
    op.create_table(
        "outcomes",
        *patient(),
        sa.Column("os_months", sa.Float, nullable=False),
        sa.Column("os_event", sa.Boolean, nullable=False),
        sa.Column("recorded_at", sa.Float, nullable=False),
    )
    op.create_table(
        "documents",
        sa.Column("report_id", sa.Integer, sa.ForeignKey("reports.id"), primary_key=True),
        sa.Column("output", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("file", sa.Text, index=True),
    )
    op.create_table("stagings", *patient(), sa.Column("content", sa.Text, nullable=False))
    op.create_table(
        "searches",
        *patient(),
        sa.Column("wanted", sa.JSON, nullable=False),
        sa.Column("fetched", sa.JSON, nullable=False),
        sa.Column("urgent", sa.Boolean, nullable=False),
        sa.Column("began_at", sa.Float, nullable=False),
        sa.Column("due_at", sa.Float, nullable=False, index=True),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sha256", sa.Text, nullable=False, unique=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("expires_at", sa.Float),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.Float, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("case_id", sa.Integer, index=True),
        sa.Column("patient_id", sa.Text, index=True),
        sa.Column("detail", sa.Text, nullable=False),
    )
