"""Released data folders, and backups."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydicom import dcmread
from sqlalchemy import Boolean, MetaData, create_engine, func, make_url, select

from ecorad_node import operations
from ecorad_node.cohort.export import cohort_tables
from ecorad_node.errors import NodeError
from ecorad_node.printout.stored import board_pack
from ecorad_node.store import backup, database, overview, schema
from ecorad_node.store.folder import NODE_LOCK, Folder, open_folder
from tests.support.dicom import numbers, replaced_uid, texts
from tests.support.pages import page_texts
from tests.support.patients import clinical_row
from tests.support.released import released
from tests.support.servers import Archive
from tests.support.stepped import SteppedNode
from tests.support.tools import ecorad
from tests.support.web import web_node


@pytest.fixture
def format_1(tmp_path):
    """What version 0.2.0 left of patients 1 to 5 and 9, each at another step."""
    return released(1, tmp_path)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_folder_of_format_2_opens_whole_and_its_work_goes_on(kind, request, tmp_path):
    """Version 0.3.0 left it. Patient 1 is closed, 5 is undelivered, and 6 is in the inbox."""
    path = released(2, tmp_path)
    if kind == "postgresql":
        url = request.getfixturevalue(kind).new_database()
        move_to_postgresql(path, url)
    with open_folder(path) as folder:
        with folder.reading() as db:
            assert compare_metadata(MigrationContext.configure(db), schema.metadata) == []
        node = SteppedNode(folder, tmp_path)
        before = overview.page(folder)[::-1]
        assert [(x.state, x.reports, x.closed) for x in before] == [
            *(("reported", 1, True), ("withdrawn", 2, False), ("reported", 1, False)),
            *(("held", 0, False), ("reported", 1, False)),
        ]
        needs = [x.needs.split() for x in sorted(node.rows(schema.cases))]
        assert needs == [[], [], ["stage"], ["identity"], []]
        assert [len(node.rows(x)) for x in (schema.users, schema.outcomes)] == [1, 1]
        assert "3 years" in page_texts(board_pack(folder, [1]))[1]

        operations.rescore(folder, "test")
        assert [x.reports for x in node.settle()] == [1, 2, 1, 0, 1, 1]
        node.stage(clinical_row(1, t_stage="pT4a"))
        node.settle()
    sent = sorted(map(dcmread, (tmp_path / "out").glob("*.dcm")), key=lambda x: x.PatientID)
    old = dcmread(before[0].report_file)
    assert [x.PatientID[-1] for x in sent] == ["1", "5", "6"]
    assert replaced_uid(sent[0]) == old.SOPInstanceUID
    assert numbers(sent[0])["EcoRad signature"] == numbers(old)["EcoRad signature"]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_folder_of_format_3_opens_whole_and_its_work_goes_on(kind, request, tmp_path):
    """Version 0.4.0 left it. Patients 1 to 4 have slides, 5 has a draft, and 6 an approved outline.

    Patient 9 has an undelivered report and a newer stage, and 10 is in the inbox.
    """
    path = released(3, tmp_path)
    if kind == "postgresql":
        move_to_postgresql(path, request.getfixturevalue(kind).new_database())
    with open_folder(path) as folder:
        with folder.reading() as db:
            assert compare_metadata(MigrationContext.configure(db), schema.metadata) == []
        node = SteppedNode(folder, tmp_path)
        assert [(x.state, x.reports, x.closed) for x in overview.page(folder)[::-1]] == [
            *(("reported", 2, True), ("waiting", 0, False), ("reported", 3, True)),
            *(("reported", 2, False), ("waiting", 0, False), ("reported", 1, False)),
            *(("withdrawn", 2, False), ("held", 0, False), ("queued", 1, False)),
        ]
        rows = sorted(node.rows(schema.cases))
        needs = {x.id: x.needs.split() for x in rows if x.needs}
        assert needs == {2: ["surgery"], 5: ["review"], 8: ["identity"]}
        assert [x.id for x in rows if x.outdated] == [9]

        # Only the open case with a slide has anything new to say, and no outline is drafted again.
        for case in range(1, 9):
            operations.rescore(
                folder, "test", case, path.parent / "model.json" if case == 3 else None
            )
        assert [x.reports for x in node.settle()] == [2, 0, 3, 3, 0, 1, 2, 0, 2, 1]
        assert {x.id: x.needs for x in node.rows(schema.cases) if x.id in needs} == {
            case: need for case, (need,) in needs.items()
        }
        assert sum(x.is_outline for x in node.rows(schema.reports)) == 3
        node.stage(clinical_row(6, t_stage="pT4a"))
        approved = dcmread(node.settle()[5].report_file)
        assert "approved by clinician" in str(texts(approved, "Comment"))
        with folder.reading() as db:
            tables = cohort_tables(db, tmp_path / "t.csv").values()
        assert [
            [x["patient_id"][-1] for x in rows if x.get("morisita_cd3")] for rows in tables
        ] == [["4"], ["1"], ["3"]]


def move_to_postgresql(path, url):
    """With its tables as they are, which `restore` would bring up to date first."""
    old, new = create_engine(f"sqlite:///{path}/node.sqlite"), database.connect(make_url(url))
    tables = MetaData()
    tables.reflect(old)
    with old.connect() as source, new.begin() as target:
        for table in tables.sorted_tables:
            for column in (x for x in table.c if isinstance(x.type, Boolean)):
                column.server_default = (
                    schema.metadata.tables[table.name].c[column.name].server_default
                )
            table.create(target)
            for row in source.execute(table.select()).mappings():
                target.execute(table.insert(), {k: v for k, v in row.items() if v is not None})
            if "id" in table.c:
                sequence = func.pg_get_serial_sequence(table.name, "id")
                target.execute(select(func.setval(sequence, func.max(table.c.id))))
    old.dispose()
    new.dispose()
    (path / "node.sqlite").unlink()
    (path / "database.url").write_text(url)


def test_a_folder_of_format_1_opens_whole_and_its_work_goes_on(format_1, tmp_path):
    files = set(format_1.glob("files/*/*"))
    with open_folder(format_1) as folder, Archive(tmp_path) as archive:
        with folder.reading() as db:
            assert compare_metadata(MigrationContext.configure(db), schema.metadata) == []
        before = overview.page(folder)[::-1] + overview.without_images(folder)
        assert [(x.patient_id[-1], x.state, x.reports) for x in before] == [
            ("1", "reported", 1),
            ("2", "withdrawn", 2),
            ("5", "waiting", 0),
            ("3", "reported", 1),
            ("4", "queued", 0),
            ("9", "waiting", 0),
        ]
        _, scored, withdrawn = page_texts(board_pack(folder, [x.case for x in before[:2]]))
        assert f"{numbers(dcmread(before[0].report_file))['3-year survival']:.0f}%" in scored
        assert "withdrawn" in withdrawn
        node = SteppedNode(folder, tmp_path, f'send_to = ["{archive.address}"]')  # at a new port
        node.let_pass(29)
        assert [x.PatientID[-1] for x in archive.reports] == ["3", "4"]
        assert files < set(format_1.glob("files/*/*"))

        node.stage(clinical_row(1, t_stage="pT4a"))
        node.settle()
    old, new = dcmread(before[0].report_file), archive.reports[-1]
    assert replaced_uid(new) == old.SOPInstanceUID
    assert numbers(new)["EcoRad signature"] == numbers(old)["EcoRad signature"]


def test_a_folder_is_not_migrated_under_a_running_older_node(format_1):
    with Folder(format_1, None).lock(NODE_LOCK), pytest.raises(NodeError, match="older node"):
        open_folder(format_1).__enter__()


def test_a_migration_that_fails_changes_no_row(format_1):
    def dump():
        with closing(sqlite3.connect(format_1 / "node.sqlite")) as db:
            return list(db.iterdump())

    with closing(sqlite3.connect(format_1 / "node.sqlite")) as db:
        db.execute("CREATE TABLE audit (x)")  # the last one that it makes
    before = dump()
    with pytest.raises(NodeError, match="already exists"):
        open_folder(format_1).__enter__()
    assert dump() == before


def test_a_folder_from_a_newer_version_is_refused_by_name(stepped):
    with stepped.folder.transaction() as db:
        db.execute(schema.data_format.update().values(version=99))
    with pytest.raises(NodeError, match="data format 99"):
        open_folder(stepped.folder.path).__enter__()


def test_a_backup_goes_from_sqlite_to_postgresql_and_back_with_all_it_held(
    stepped, patient, postgresql, tmp_path
):
    stepped.receive(*patient(1))
    stepped.settle()
    stepped.let_pass(31)
    stepped.receive(*patient(2))  # acknowledged, and still in the inbox
    tables = [table for table in schema.metadata.sorted_tables if table is not schema.audit]
    rows = [sorted(stepped.rows(table), key=str) for table in tables]

    assert backup.back_up(stepped.folder.path, tmp_path / "first", "test") == []
    shutil.rmtree(stepped.folder.path)
    url = postgresql.new_database()
    assert backup.restore(tmp_path / "first", tmp_path / "shared", url, "test") == []
    assert backup.back_up(tmp_path / "shared", tmp_path / "second", "test") == []
    assert backup.restore(tmp_path / "second", tmp_path / "local", None, "test") == []

    for name in ("shared", "local"):
        with open_folder(tmp_path / name) as folder:
            stepped.folder = folder
            backup.resume(folder, "test")
            assert [sorted(stepped.rows(table), key=str) for table in tables] == rows
            stepped.configure('send_to = ["out"]')
            stepped.stage(clinical_row(1))
            assert [case.reports for case in stepped.settle()] == [2, 1]
            assert "EcoRad signature" in numbers(stepped.reports("SYNTHETIC-1")[-1])
    with pytest.raises(NodeError, match="belongs to another data folder"):
        backup.restore(tmp_path / "first", tmp_path / "again", url, "test")
    with pytest.raises(NodeError, match="is not the one that it had"):
        open_folder(tmp_path / "shared", url=postgresql.new_database()).__enter__()


def test_a_backup_names_a_rotten_file_and_writes_over_nothing(stepped, patient, tmp_path):
    stepped.receive(*patient(1))
    stepped.settle()
    rotten = next(stepped.folder.path.glob("files/*/*"))
    rotten.write_bytes(rotten.read_bytes()[:-1] + b"?")
    assert backup.back_up(stepped.folder.path, tmp_path / "copy", "test") == [rotten.stem]
    with pytest.raises(NodeError, match="not empty"):
        backup.restore(tmp_path / "copy", stepped.folder.path, None, "test")
    (tmp_path / "copy/incomplete").touch()
    with pytest.raises(NodeError, match="not a finished backup"):
        backup.restore(tmp_path / "copy", tmp_path / "new", None, "test")


def test_a_plain_copy_of_an_older_format_is_restored_and_left_as_it_was(format_1, tmp_path):
    before = {path: path.read_bytes() for path in format_1.rglob("*") if path.is_file()}
    assert backup.restore(format_1, tmp_path / "new", None, "test") == []
    assert {path: path.read_bytes() for path in format_1.rglob("*") if path.is_file()} == before
    with open_folder(tmp_path / "new") as folder:
        assert len(overview.page(folder)) == 5


def test_a_restored_node_gives_out_nothing_until_it_is_resumed(stepped, patient, tmp_path):
    stepped.receive(*patient(1))
    stepped.stage(clinical_row(1))
    stepped.work()  # the report is still queued, and may be withdrawn a moment after the backup
    backup.back_up(stepped.folder.path, tmp_path / "copy", "test")
    backup.restore(tmp_path / "copy", tmp_path / "new/node", None, "test")
    assert backup.is_paused(tmp_path / "copy") and not backup.is_paused(stepped.folder.path)
    with web_node(tmp_path / "new") as node:
        assert "`ecorad resume`" in node.settle()[0].detail[-1]
        assert list((node.scratch / "out").iterdir()) == []
        for address in ("/api/v1/cases/1/reports", "/fhir/RiskAssessment/1", "/api/v1/audit"):
            assert node.administrator.get(address).status_code == 503
        assert node.clinician.put("/api/v1/cases/1/withdrawal", json={"reason": "x"}).is_success
        assert ecorad("resume", "--data", node.folder.path).returncode == 0
        node.settle()
        assert node.reports()[-1].SeriesDescription == "EcoRad result withdrawn"
        assert node.viewer.get("/api/v1/cases/1/reports").is_success
