"""Background tasks that go on until the process is told to stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from typing import Self

log = logging.getLogger(__name__)

LONGEST_BACKOFF_S = 30
STOP_WAIT_S = 2


class Loops:
    """`stop` is set by SIGINT and SIGTERM. `failing` names the tasks whose last turn raised."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.failing: set[str] = set()
        self._threads: list[threading.Thread] = []
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: self.stop.set())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        deadline = time.monotonic() + STOP_WAIT_S
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def start(self, name: str, work: Callable[[], bool | None], every_s: float) -> None:
        """Call `work` again and again, and wait longer each time that it returns False."""
        thread = threading.Thread(target=self._run, args=(name, work, every_s), daemon=True)
        self._threads.append(thread)
        thread.start()

    def _run(self, name: str, work: Callable[[], bool | None], every_s: float) -> None:
        pause_s = 0.0
        while not self.stop.wait(pause_s):
            try:
                smooth = work() is not False
                self.failing.discard(name)
            except Exception:  # a full disk, say: the node must pick up again once it passes
                log.exception("The task %r failed, and will be tried again.", name)
                self.failing.add(name)
                smooth = False
            pause_s = every_s if smooth else max(min(2 * pause_s, LONGEST_BACKOFF_S), every_s)
