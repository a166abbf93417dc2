"""Where a job begins in its child process. Every job may safely run twice, even at once."""

import errno
import os
import shutil
from pathlib import Path

from ecorad_node.errors import DatabaseUnavailableError, NodeError, NotFoundError
from ecorad_node.models import Scoring
from ecorad_node.settings import Settings
from ecorad_node.store import cases, site
from ecorad_node.store.folder import open_folder
from ecorad_node.store.schema import Lane
from ecorad_node.work.report import report, withdraw
from ecorad_node.work.slides import read_slides
from ecorad_node.work.tidy import tidy
from nomogram import NomogramError
from pathology import SlideError

JOBS = {Lane.REPORT: report, Lane.SLIDES: read_slides, Lane.TIDY: tidy, Lane.WITHDRAWAL: withdraw}


def keep_models(settings: Settings, folder: Path) -> Settings | str:
    """Returns the settings to publish, or why a model cannot be used."""
    try:
        scoring = Scoring(settings)
        scoring.check()
        return scoring.kept_in(folder)
    except (NodeError, NomogramError, SlideError) as error:
        return str(error)
    except OSError as error:
        return f"{error.filename or folder}: {error.strerror}."


def run(data: Path, lane: Lane, case_id: int) -> str | None:
    """Returns a few words for the log, or None if a full disk or the database is at fault."""
    if lane in (Lane.SLIDES, Lane.TIDY):
        os.nice(5)  # a report gets the processor first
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
    except DatabaseUnavailableError:
        return None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return None
        raise
