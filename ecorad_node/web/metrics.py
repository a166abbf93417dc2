"""What the database and the disk hold, for Prometheus. Labels come from settings alone."""

import shutil
import time
from collections.abc import Iterator, Mapping

from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError

from ecorad_node import __version__
from ecorad_node.settings import Settings
from ecorad_node.store import jobs, outbox, overview, schema
from ecorad_node.store.folder import Folder


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"ecorad_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _Stored(Collector):
    def __init__(self, folder: Folder, settings: Settings) -> None:
        self.folder, self.settings = folder, settings

    def collect(self) -> Iterator[Metric]:
        yield _gauge("info", "The software.", "version", {__version__: 1})
        try:
            with self.folder.reading() as db:
                stored = [*self._cases(db), *self._reports(db)]
        except DBAPIError:  # the other metrics are needed most just then
            stored = []
        yield from stored
        for name, meaning, value in (
            ("database_up", "Whether the database answers.", bool(stored)),
            (
                "disk_free_bytes",
                "On the data folder's disk.",
                shutil.disk_usage(self.folder.path).free,
            ),
            (
                "inbox_files",
                "Acknowledged, and not yet filed.",
                len(list(self.folder.inbox.iterdir())),
            ),
        ):
            yield GaugeMetricFamily(f"ecorad_{name}", meaning, value)

    def _cases(self, db: Connection) -> Iterator[Metric]:
        yield _gauge("cases", "Cases in each state.", "state", overview.counts(db))
        job, now = schema.jobs.c, time.time()
        due = (job.due_at <= now) & ~jobs.RUNNING
        for name, meaning, value, which in (
            ("jobs_due", "Jobs that wait for a worker.", func.count(), due),
            (
                "jobs_oldest_due_seconds",
                "How long one has waited.",
                now - func.min(job.due_at),
                due,
            ),
            ("jobs_running", "Jobs that have been handed out.", func.count(), jobs.RUNNING),
            ("jobs_failed", "Jobs that wait for a retry.", func.count(), jobs.FAILED),
        ):
            found = db.execute(select(job.lane, value).where(which).group_by(job.lane))
            values = dict.fromkeys(map(str, schema.Lane), 0) | {x[0]: x[1] for x in found}
            yield _gauge(name, meaning, "lane", values)

    def _reports(self, db: Connection) -> Iterator[Metric]:
        queues, empty = outbox.queues(db), dict.fromkeys(self.settings.destinations, 0.0)
        lengths = {x.destination: x.length for x in queues}
        ages = {x.destination: time.time() - x.oldest for x in queues}
        yield _gauge("queue_length", "Outputs yet to be delivered.", "destination", empty | lengths)
        yield _gauge("queue_oldest_seconds", "The oldest one's age.", "destination", empty | ages)


def exposition(folder: Folder, settings: Settings) -> bytes:
    stored = CollectorRegistry()
    stored.register(_Stored(folder, settings))
    return generate_latest(REGISTRY) + generate_latest(stored)
