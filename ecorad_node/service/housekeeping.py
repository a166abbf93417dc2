"""What the node does because time has passed."""

import time
from contextlib import suppress
from itertools import cycle

from sqlalchemy import select

from ecorad_node.settings import DAY_S, Settings
from ecorad_node.store import cases, jobs, retention, schema, trash
from ecorad_node.store.folder import BusyError, Folder
from ecorad_node.store.schema import Lane

AT_A_TIME = 200


def recheck(folder: Folder) -> None:
    """Look again at cases that have waited long enough for missing slices."""
    case = schema.cases.c
    with folder.reading() as db:
        due = db.scalars(
            select(case.id).where(case.recheck_at <= time.time()).limit(AT_A_TIME)
        ).all()
    if due:
        with folder.transaction() as db:
            db.execute(schema.cases.update().where(case.id.in_(due)).values(recheck_at=None))
            cases.touch(db, case.id.in_(due), same_input=True)


class Housekeeper:
    def __init__(self, folder: Folder, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        shortest_s = min(settings.close_after_days, settings.expire_after_days) * DAY_S
        self.every_s = min(max(shortest_s / 10, 0.5), 60)
        self._prefixes = cycle(f"{number:02x}" for number in range(256))

    def __call__(self) -> None:
        with self.folder.reading() as db:
            untidy = retention.untidy(db, self.settings, AT_A_TIME)
        with self.folder.transaction() as db:
            jobs.schedule(db, schema.cases.c.id.in_(untidy), Lane.TIDY)
            retention.expire_caseless(db, self.settings)
        trash.collect_strays(self.folder, next(self._prefixes))
        with suppress(BusyError):  # a backup is running
            trash.empty(self.folder)
