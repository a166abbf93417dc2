"""Where a job begins in its child process. Every job may safely run twice, even at once."""

import errno
import os
import shutil
from pathlib import Path

from sqlalchemy.exc import OperationalError

from ecorad_node.errors import NotFoundError
from ecorad_node.store import cases, site
from ecorad_node.store.folder import DatabaseUnavailableError, open_folder
from ecorad_node.store.schema import Lane
from ecorad_node.work.report import report
from ecorad_node.work.slides import read_slides
from ecorad_node.work.tidy import tidy

JOBS = {Lane.REPORT: report, Lane.SLIDES: read_slides, Lane.TIDY: tidy}


def run(data: Path, lane: Lane, case_id: int) -> str | None:
    """Returns a few words for the log, or None if a full disk or the database is at fault."""
    if lane is not Lane.REPORT:
        os.nice(19)  # a report gets the processor first
    try:
        with open_folder(data) as folder:
            try:
                try:
                    return JOBS[lane](folder, case_id, site.published(folder))
                finally:
                    with folder.reading() as db:
                        cases.get(db, case_id)
            except NotFoundError:
                shutil.rmtree(folder.features(case_id), ignore_errors=True)
                return "it has been erased meanwhile"
    except (OperationalError, DatabaseUnavailableError):
        return None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return None
        raise
