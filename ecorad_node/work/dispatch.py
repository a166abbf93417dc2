"""Hands due jobs to the queues, notes how they end, and takes them from workers that have died."""

import logging
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from dbos import DBOS, WorkflowStatus
from sqlalchemy import Row

from ecorad_node import __version__
from ecorad_node.service import metrics
from ecorad_node.store import audit, jobs
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Lane, cases
from ecorad_node.work.workflow import POSTPONED, RESTARTS, Workflows

log = logging.getLogger(__name__)

IN_LINE = 2  # in each queue. The rest wait in our own table, where new input can go first
SILENCE_S = 10  # after this long without a beat, a job's worker is taken for dead
POSTPONE_S = 5


@dataclass
class _Pulse:
    beat: int
    since: float
    moves: int = 0


class Dispatcher:
    """Only the node has one. Call it again and again."""

    def __init__(self, folder: Folder, workflows: Workflows) -> None:
        self.folder, self.workflows = folder, workflows
        self._pulses: dict[str, _Pulse] = {}

    def __call__(self) -> None:
        in_line = self._follow()
        with self.folder.reading() as db:
            due = [(x, each) for x in Lane for each in jobs.due(db, x, IN_LINE - in_line[x])]
        if due:
            with self.folder.transaction() as db:
                for lane, case_id in due:
                    jobs.claim(db, lane, case_id)
            self._follow()

    def _follow(self) -> Counter[str]:
        """Returns how many jobs of each lane wait for a process to take them."""
        with self.folder.reading() as db:
            claimed = {job.workflow: job for job in jobs.claimed(db)}
        found = DBOS.list_workflows(workflow_ids=list(claimed), load_input=False) if claimed else []
        statuses = {each.workflow_id: each for each in found}
        self._pulses = {name: x for name, x in self._pulses.items() if name in claimed}
        in_line: Counter[str] = Counter()
        for name, job in claimed.items():
            status = statuses.get(name)
            if status is None:
                self.workflows.enqueue(name, Lane(job.lane), job.case_id)
                in_line[job.lane] += 1
            elif status.app_version != __version__:
                self._finish(job, POSTPONED)
            elif status.status == "ENQUEUED":
                in_line[job.lane] += 1
                if pulse := self._pulses.get(name):
                    pulse.since = time.monotonic()
            elif status.status == "PENDING":
                self._watch(job)
            else:
                self._finish(job, _failure(status))
        return in_line

    def _watch(self, job: Row[Any]) -> None:
        now = time.monotonic()
        pulse = self._pulses.setdefault(job.workflow, _Pulse(job.beat, now))
        if pulse.beat != job.beat:
            pulse.beat, pulse.since = job.beat, now
        elif now - pulse.since > SILENCE_S:
            pulse.since, pulse.moves = now, pulse.moves + 1
            if pulse.moves > RESTARTS:
                self._finish(job, "every worker that took it has died")
                return
            log.warning(
                "Case %d: its worker is silent, so its %s job moves to another.",
                *(job.case_id, job.lane),
                extra={"case": job.case_id},
            )
            DBOS.resume_workflow(job.workflow, queue_name=job.lane)

    def _finish(self, job: Row[Any], failure: str | None) -> None:
        this, postponed = cases.c.id == job.case_id, failure == POSTPONED
        with self.folder.transaction() as db:
            if postponed:
                jobs.schedule(db, this, Lane(job.lane), POSTPONE_S, postpone=False)
            jobs.finish(db, job, None if postponed else failure)
            if failure and not postponed:
                log.error("Case %d: failed: %s.", job.case_id, failure, extra={"case": job.case_id})
                audit.note(db, audit.NODE, "failed", job.case_id, f"{job.lane} job")
        metrics.JOBS.labels(
            job.lane, POSTPONED if postponed else "failed" if failure else "done"
        ).inc()
        DBOS.delete_workflow(job.workflow)


def _failure(status: WorkflowStatus) -> str | None:
    if status.status == "SUCCESS":
        return status.output
    # The workflow catches whatever its job raises, so an error is one of DBOS's own database.
    return POSTPONED if status.status == "ERROR" else "it was under way at too many restarts"
