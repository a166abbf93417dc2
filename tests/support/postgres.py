"""A PostgreSQL server of the tests' own, on loopback, with a password as a real one has."""

import os
import secrets
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.archives import HOST, free_port
from tests.support.tools import absent, run


class Postgres:
    def __init__(self, folder):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
        self.programs = Path(found[-1] or absent("PostgreSQL is not installed")).parent
        self.folder, self.port, self.password = folder, free_port(), secrets.token_hex()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        (folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(folder, self.user)
            shutil.chown(folder / "password", self.user)
        self._run("initdb", "-U", "ecorad", "--pwfile=password", "-A", "password", "-N", "-EUTF8")

    def _run(self, program, *options):
        run(self.programs / program, "-D", "data", *options, user=self.user, cwd=self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", f"-p {self.port} -h {HOST} -k ''")

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def new_database(self):
        """Return the URL of an empty one."""
        server, name = f"postgresql://ecorad@{HOST}:{self.port}", f"n{secrets.token_hex(4)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        os.environ["PGPASSWORD"] = server.password
        server.start()
        try:
            yield server
        finally:
            server.crash()
            del os.environ["PGPASSWORD"]
