"""Runs each due case as a DBOS workflow, which a restart resumes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dbos import DBOS, SetWorkflowID
from dbos import error as dbos_error
from sqlalchemy import URL

from ecorad_node.service import jobs
from ecorad_node.service.isolation import run_isolated
from ecorad_node.settings import Settings
from ecorad_node.store import cases
from ecorad_node.store.folder import Folder

log = logging.getLogger(__name__)

# DBOS resumes only workflows of its own version. Change this only with the order of the steps.
WORKFLOW_VERSION = "1"
QUEUE = "cases"
AT_ONCE = 2
ATTEMPTS = 3
RESTARTS = 8  # a case that outlives this many may be what kills the node


@contextmanager
def workflows(folder: Folder, settings: Settings) -> Iterator[Callable[[], None]]:
    """Start DBOS. Yields the function to call, again and again, to keep cases moving."""
    url = URL.create("sqlite", database=str(folder.path / "workflows.sqlite"))
    DBOS(
        config={
            "name": "ecorad-node",
            "system_database_url": url.render_as_string(),
            "application_version": WORKFLOW_VERSION,
            "executor_id": "node",
            "log_level": "WARNING",
        }
    )

    @DBOS.step(name="settle_versions", retries_allowed=True, max_attempts=ATTEMPTS)
    def settle_versions(case_id: int) -> None:
        run_isolated(settings.job_timeout_s, jobs.settle_versions, folder.path, case_id)

    @DBOS.step(name="report", retries_allowed=True, max_attempts=ATTEMPTS)
    def report(case_id: int) -> str | None:
        return run_isolated(settings.job_timeout_s, jobs.report, folder.path, case_id, settings)

    @DBOS.workflow(name="case", max_recovery_attempts=RESTARTS)
    def run_case(case_id: int) -> str | None:
        """Returns the cause, if it failed."""
        log.info("Case %d: started.", case_id)
        try:
            settle_versions(case_id)
            state = report(case_id)
        except dbos_error.DBOSMaxStepRetriesExceeded as error:
            return str(error.errors[-1])
        log.info("Case %d: %s.", case_id, state or "its input has changed meanwhile")
        return None

    def dispatch() -> None:
        with folder.transaction() as db:
            claimed = cases.claim_jobs(db, 2 * AT_ONCE)
        for job, case_id in claimed.items():
            status = DBOS.get_workflow_status(job)
            if status is None:
                with SetWorkflowID(job):
                    DBOS.enqueue_workflow(QUEUE, run_case, case_id)
            elif status.status not in ("ENQUEUED", "PENDING"):
                cause = status.output if status.status == "SUCCESS" else status.status
                _finish(folder, job, case_id, cause)

    DBOS.launch()
    try:
        DBOS.register_queue(QUEUE, worker_concurrency=AT_ONCE, polling_interval_sec=0.2)
        yield dispatch
    finally:
        DBOS.destroy(destroy_registry=True)


def _finish(folder: Folder, job: str, case_id: int, cause: str | None) -> None:
    failure = []
    if cause:
        log.error("Case %d: failed: %s.", case_id, cause)
        failure = [f"The job failed: {cause}. New input, or a restart, runs it again."]
    with folder.transaction() as db:
        cases.finish_job(db, job, failure)
