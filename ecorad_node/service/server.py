"""Starts the node's parts, and stops them in reverse."""

import logging
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from dicom_io.network.listener import listen
from ecorad_node.errors import NodeError
from ecorad_node.service import delivery, housekeeping
from ecorad_node.service.fetching import fetch_next
from ecorad_node.service.intake import Intake
from ecorad_node.service.logs import configure_logging
from ecorad_node.service.loops import Loops
from ecorad_node.service.peers import connect
from ecorad_node.service.watch import Watcher, check_watched
from ecorad_node.settings import Settings
from ecorad_node.store import audit, backup, inbox, jobs, site, users
from ecorad_node.store.folder import NODE_LOCK, Folder, open_folder
from ecorad_node.web.server import serve_http
from ecorad_node.work.dispatch import Dispatcher
from ecorad_node.work.isolation import JOBS, run_isolated
from ecorad_node.work.workflow import workflows

log = logging.getLogger(__name__)

POLL_S = 0.2
START_TIMEOUT_S = 600


def serve(data: Path, settings: Settings) -> None:
    """Run until SIGINT or SIGTERM. Whatever is under way then goes on at the next start."""
    check_watched(data, settings)
    for remote in (settings.destinations | settings.sources).values():
        connect(remote, settings)  # a missing secret is better found now
    published = _with_models(settings, data)  # before the folder is made or migrated
    configure_logging(settings.log_format)
    loops = Loops()
    with ExitStack() as parts:
        folder = parts.enter_context(open_folder(data, create=True, url=settings.database))
        parts.enter_context(folder.lock(NODE_LOCK))
        _take_over(folder, published)
        intake = Intake(folder, settings)
        parts.callback(intake.write_notes)
        _bind(parts, _listener(intake), settings.port)
        running = parts.enter_context(workflows(folder, "node", run_jobs=settings.run_jobs))
        ready = partial(_not_ready, folder, loops)
        http = serve_http(folder, settings, intake.keep, lambda: not loops.failing, ready)
        _bind(parts, http, settings.console_port)

        parts.enter_context(loops)
        loops.start("inbox", intake.file_next, inbox.PAUSE_S)
        loops.start("audit", intake.write_notes, 2)
        loops.start("dispatch", Dispatcher(folder, running), POLL_S)
        loops.start("heartbeat", running.beat, 1)
        loops.start("recheck", partial(housekeeping.recheck, folder), 1)
        housekeeper = housekeeping.Housekeeper(folder, settings)
        loops.start("housekeeping", housekeeper, housekeeper.every_s)
        for name in settings.destinations:
            loops.start(
                f"delivery to {name}", partial(delivery.deliver, folder, name, settings), POLL_S
            )
        if settings.sources:
            loops.start("fetching", partial(fetch_next, intake), POLL_S)
        if settings.watch:
            loops.start("watched folder", Watcher(settings.watch, intake), 1)

        log.info("%s listens on %s:%d.", settings.ae_title, settings.host, settings.port)
        log.info("The console is at %s", settings.console_url)
        if backup.is_paused(folder.path):
            log.warning(backup.PAUSED)
        if not settings.destinations:
            log.warning("No destination is set, so reports wait in the data folder.")
        loops.stop.wait()
    log.info("Stopped.")


def _with_models(settings: Settings, data: Path) -> Settings:
    """In a child, since checking a model loads all the feature code."""
    kept = run_isolated(START_TIMEOUT_S, f"{JOBS}:keep_models", settings, data / "models")
    if isinstance(kept, str):
        raise NodeError(kept)
    return kept


def _take_over(folder: Folder, settings: Settings) -> None:
    """Pick up where the last run left off, with today's settings."""
    for unfinished in folder.incoming.iterdir():
        if unfinished.is_file():
            unfinished.unlink()
    site.publish(folder, settings)
    with folder.transaction() as db:
        jobs.retry(db)
        audit.note(db, audit.NODE, "started")
        users.make_first(db, folder)
    if folder.first_password.exists():
        log.info("The console's first user is admin. The password is in %s", folder.first_password)


def _listener(intake: Intake) -> AbstractContextManager[None]:
    folder, settings = intake.folder, intake.settings
    credentials = settings.tls.credentials
    return listen(
        (settings.host, settings.port),
        settings.ae_title,
        settings.callers,
        folder.incoming,
        intake.keep,
        tls=credentials.server_context(client_certificates=True) if settings.dicom_tls else None,
        most_bytes=settings.most_instance_bytes,
        most_associations=settings.most_associations,
        committed=lambda answer, _: delivery.committed(folder, settings, answer),
        refused=intake.refused,
    )


def _not_ready(folder: Folder, loops: Loops) -> list[str]:
    causes = ["stopping"] * loops.stop.is_set() + ["disk"] * (not inbox.has_room(folder))
    try:
        with folder.reading() as db:
            db.execute(select(1))
    except OperationalError:
        causes.append("database")
    return causes


def _bind(parts: ExitStack, server: AbstractContextManager[None], port: int) -> None:
    try:
        parts.enter_context(server)
    except OSError as error:
        raise NodeError(f"Port {port} cannot be used: {error.strerror}.") from error
