"""A process that only runs jobs, on any machine that shares the node's folder and database."""

import logging
import uuid
from contextlib import suppress
from pathlib import Path

from sqlalchemy.exc import OperationalError

from ecorad_node.errors import NodeError
from ecorad_node.service.logs import configure_logging
from ecorad_node.service.loops import Loops
from ecorad_node.store import site
from ecorad_node.store.folder import open_folder
from ecorad_node.work.workflow import workflows

log = logging.getLogger(__name__)


def work(data: Path) -> None:
    """Run until SIGINT or SIGTERM. The node gives whatever is under way then to another."""
    with open_folder(data) as folder:
        if folder.engine.name == "sqlite":
            raise NodeError(
                f"{data}: workers need a node on PostgreSQL; see its setting `database`."
            )
        configure_logging(site.published(folder).log_format)
        with workflows(folder, f"worker-{uuid.uuid4().hex}") as running, Loops() as loops:
            loops.start("heartbeat", running.beat, 1)
            log.info("The worker is ready.")
            while not loops.stop.wait(5):
                with suppress(OperationalError):  # the database may be back in a moment
                    site.published(folder)  # it raises once the node has been upgraded
