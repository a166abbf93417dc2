"""Starts the node's parts, and stops them in reverse."""

import fcntl
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from dicom_io.network.listener import listen
from ecorad_node.errors import NodeError
from ecorad_node.models import keep, load_node_model, load_slide_reference
from ecorad_node.service import isolation
from ecorad_node.service.console import console
from ecorad_node.service.delivery import deliver
from ecorad_node.service.logs import configure_logging
from ecorad_node.service.workflow import workflows
from ecorad_node.settings import Settings
from ecorad_node.store import cases, outbox, spool
from ecorad_node.store.folder import Folder, open_folder

log = logging.getLogger(__name__)

POLL_S = 0.2
LONGEST_BACKOFF_S = 30


class _Loop(threading.Thread):
    """Calls `work` until `stop` is set, and waits longer each time that it returns False."""

    def __init__(self, work: Callable[[], bool | None], stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.work, self.stop, self.failing = work, stop, False

    def run(self) -> None:
        pause_s = 0.0
        while not self.stop.wait(pause_s):
            try:
                smooth = self.work() is not False
                self.failing = False
            except Exception:  # a full disk, say: the node must pick up again once it passes
                log.exception("A background task failed, and will be tried again.")
                smooth, self.failing = False, True
            pause_s = POLL_S if smooth else min(max(2 * pause_s, POLL_S), LONGEST_BACKOFF_S)


def serve(data: Path, settings: Settings) -> None:
    """Run until SIGINT or SIGTERM. Whatever is under way then goes on at the next start."""
    reference = load_slide_reference(settings.slide_reference)
    model = load_node_model(settings.model, reference)
    configure_logging()
    os.umask(0o077)
    stop = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stop.set())
    with open_folder(data, create=True) as folder, _only_node(folder), ExitStack() as parts:
        for unfinished in folder.incoming.glob("*.dcm"):
            unfinished.unlink()
        # Jobs read copies, so that training over a file cannot change a running node's results.
        copies = {
            "model": keep(model.content, folder.models),
            "slide_reference": reference and keep(reference.to_json(), folder.models),
        }
        settings = settings.model_copy(update=copies)
        with folder.transaction() as db:
            outbox.readdress(db, settings.send_to)
            cases.retry_failed(db)
        isolation.prepare("ecorad_node.service.jobs", "wsidicom")

        store = partial(spool.keep, folder, quiet_s=settings.quiet_s)
        address = (settings.host, settings.port)
        listener = listen(
            address, settings.ae_title, settings.allowed_peers, folder.incoming, store
        )
        _bind(parts, listener, settings.port)
        loops: list[_Loop] = []
        health = console(settings.console_port, lambda: not any(x.failing for x in loops))
        _bind(parts, health, settings.console_port)
        loops.append(_Loop(parts.enter_context(workflows(folder, settings)), stop))
        for peer in set(settings.send_to):
            loops.append(_Loop(partial(deliver, folder, peer, settings.ae_title), stop))
        for loop in loops:
            loop.start()

        log.info("%s listens on %s:%d.", settings.ae_title, *address)
        log.info("The model has the SHA-256 %s.", model.checksum)
        if not settings.send_to:
            log.warning("No destination is set, so reports wait in the data folder.")
        stop.wait()
        for loop in loops:
            loop.join(timeout=2)


def _bind(parts: ExitStack, server: AbstractContextManager[None], port: int) -> None:
    try:
        parts.enter_context(server)
    except OSError as error:
        raise NodeError(f"Port {port} cannot be used: {error.strerror}.") from error


@contextmanager
def _only_node(folder: Folder) -> Iterator[None]:
    """The kernel drops this lock when the process ends, however it ends."""
    with (folder.path / "node.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NodeError(f"{folder.path}: another node is using it.") from None
        yield
