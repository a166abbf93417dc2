"""Runs jobs as DBOS workflows, with a queue for each lane. A restart resumes them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dbos import DBOS, SetWorkflowID
from dbos import error as dbos_error

from ecorad_node import __version__
from ecorad_node.store import jobs, site
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Lane
from ecorad_node.work import isolation

log = logging.getLogger(__name__)

AT_ONCE = {Lane.REPORT: 2, Lane.SLIDES: 1, Lane.TIDY: 1, Lane.WITHDRAWAL: 1}  # in each process
ATTEMPTS = 3
RESTARTS = 16  # a job that outlives this many may be what kills its machine
POSTPONED = "postponed"  # what a workflow returns in place of a failure, if the job is not at fault


@dataclass(frozen=True)
class Workflows:
    """`beat` tells the node which jobs this process is still running, and must be called often."""

    enqueue: Callable[[str, Lane, int], None]
    beat: Callable[[], None]


@contextmanager
def workflows(folder: Folder, executor: str, *, run_jobs: bool = True) -> Iterator[Workflows]:
    url = folder.engine.url
    if folder.engine.name == "sqlite":
        url = url.set(database=str(folder.path / "workflows.sqlite"))
    DBOS(
        config={
            "name": "ecorad-node",
            "system_database_url": url.render_as_string(),
            "application_version": __version__,  # so no job goes to a worker of another
            "executor_id": executor,
            "log_level": "CRITICAL",
        }
    )
    running: set[str] = set()

    @DBOS.step(name="job", retries_allowed=True, max_attempts=ATTEMPTS)
    def attempt(lane: Lane, case_id: int) -> str | None:
        timeout_s = site.published(folder).job_timeout_s
        return isolation.run_isolated(
            timeout_s, f"{isolation.JOBS}:run", folder.path, lane, case_id
        )

    @DBOS.workflow(name="case", max_recovery_attempts=RESTARTS)
    def run_job(lane: Lane, case_id: int) -> str | None:
        """Returns the cause, if it failed."""
        name, about = str(DBOS.workflow_id), {"case": case_id, "lane": lane}
        log.info("Case %d: %s job started.", case_id, lane, extra=about)
        running.add(name)
        try:
            said = attempt(lane, case_id)
        except dbos_error.DBOSMaxStepRetriesExceeded as error:
            last = error.errors[-1]
            return str(last) if isinstance(last, isolation.JobError) else POSTPONED
        finally:
            running.discard(name)
        log.info("Case %d: %s.", case_id, said or POSTPONED, extra=about)
        return None if said else POSTPONED

    def enqueue(name: str, lane: Lane, case_id: int) -> None:
        with SetWorkflowID(name):
            DBOS.enqueue_workflow(lane, run_job, lane, case_id)

    def beat() -> None:
        if names := list(running):
            with folder.transaction() as db:
                jobs.beat(db, names)

    if not run_jobs:
        DBOS.listen_queues([])
    DBOS.launch()
    try:
        for lane, most in AT_ONCE.items():
            DBOS.register_queue(
                lane,
                worker_concurrency=most,
                polling_interval_sec=0.2 if lane is Lane.REPORT else 0.5,
                on_conflict="always_update",
            )
        yield Workflows(enqueue, beat)
    finally:
        DBOS.destroy(destroy_registry=True)
