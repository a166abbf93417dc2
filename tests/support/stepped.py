"""A node's own parts on a real database, run in this process one step at a time."""

import math
import shutil
import uuid
from contextlib import nullcontext
from unittest.mock import patch

import pytest
from pydicom import dcmread
from sqlalchemy import select

from dicom_io.instances import dicom_files, read_instance
from dicom_io.network.peers import Caller
from ecorad_node import operations
from ecorad_node.clinical import read_clinical
from ecorad_node.models import Scoring
from ecorad_node.printout.documents import Documents
from ecorad_node.service import delivery, housekeeping
from ecorad_node.service.intake import Intake
from ecorad_node.settings import DAY_S, load_settings
from ecorad_node.store import jobs, overview, schema, site
from ecorad_node.store.schema import Lane
from ecorad_node.work.child import JOBS
from tests.support.dicom import chain, report_files
from tests.support.patients import HEADER


class SteppedNode:
    """Its peers `out` and `other` are folders.

    The PDF and the pictures would add a quarter to each report's time, so a test must ask for them.
    """

    makes_documents = False

    def __init__(self, folder, scratch, settings='send_to = ["out"]'):
        self.folder, self.scratch = folder, scratch
        self.configure(settings)

    def configure(self, text):
        """As a restart with these settings does."""
        peers = ""
        for name in ("out", "other"):
            (self.scratch / name).mkdir(exist_ok=True)
            peers += f'peers.{name}.folder = "{name}"\n'
        self.config = self.scratch / "node.toml"
        self.config.write_text(f"quiet_s = 0\n{peers}{text}")
        self.settings = load_settings(self.config)
        site.publish(self.folder, Scoring(self.settings).kept_in(self.folder.models))
        self.intake = Intake(self.folder, self.settings)

    def receive(self, *paths, sender="PACS"):
        for path in dicom_files(paths):
            copy = shutil.copyfile(path, self.folder.incoming / f"{uuid.uuid4()}.dcm")
            self.intake.keep(read_instance(copy), Caller(sender, "127.0.0.1"))

    def stage(self, *rows):
        (self.scratch / "table.csv").write_text(HEADER + "".join(rows))
        operations.save_records(self.folder, "test", read_clinical(self.scratch / "table.csv"))

    def work(self, lanes=tuple(Lane)):
        """Run the jobs of these lanes until none is due."""
        self.intake.file_all()
        while True:
            with self.folder.transaction() as db:
                due = [(lane, case_id) for lane in lanes for case_id in jobs.due(db, lane, 1)]
                if not due:
                    return
                lane, case_id = due[0]
                jobs.claim(db, lane, case_id)
                job = jobs.get(db, case_id, lane)
            without = patch("ecorad_node.work.report._documents", return_value=Documents())
            with nullcontext() if self.makes_documents else without:
                JOBS[lane](self.folder, case_id, site.published(self.folder))
            with self.folder.transaction() as db:
                jobs.finish(db, job)

    def settle(self, lanes=tuple(Lane)):
        """Work and deliver, and return the cases."""
        housekeeping.recheck(self.folder)
        self.work(lanes)
        for name in self.settings.destinations:
            delivery.deliver(self.folder, name, self.settings, documents_for_s=math.inf)
        return overview.page(self.folder)[::-1]

    def let_pass(self, days):
        """Move all that is stored into the past, and do what is then due."""
        self.work()
        times = (
            *(schema.cases.c[name] for name in ("received_at", "recheck_at")),
            *(schema.instances.c.received_at, schema.deliveries.c.delivered_at),
            *(schema.deliveries.c.sent_at, schema.searches.c.began_at, schema.searches.c.due_at),
        )
        with self.folder.transaction() as db:
            for column in times:
                db.execute(column.table.update().values({column: column - days * DAY_S}))
        housekeeper = housekeeping.Housekeeper(self.folder, self.settings)
        housekeeper()
        self.work()
        housekeeper()
        return self.settle()

    def reports(self, patient_id=None, peer="out"):
        found = [dcmread(path) for path in report_files((self.scratch / peer).glob("*.dcm"))]
        return chain([each for each in found if patient_id in (None, each.PatientID)])

    def stored(self):
        return [dcmread(path) for path in self.folder.path.glob("files/*/*.dcm")]

    def images(self):
        """How many stored files hold a CT's or a slide's pixels."""
        return sum(x.Modality in ("CT", "SM") and "PixelData" in x for x in self.stored())

    def rows(self, table):
        with self.folder.reading() as db:
            return db.execute(select(table)).all()


on_both_databases = pytest.mark.parametrize("stepped", ["sqlite", "postgresql"], indirect=True)
