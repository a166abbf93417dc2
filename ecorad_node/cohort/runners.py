"""Runs one job for each patient, here or on a cluster. A crash costs only its patient."""

import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError

from ecorad_node import __version__
from ecorad_node.errors import NodeError

Jobs = Mapping[int, Callable[[], Any]]
Results = Iterator[tuple[int, Any]]

CRASHED = "It crashed the process that read it. One of its files may be damaged, or too large."


@dataclass(frozen=True)
class Crash:
    """Stands in for the result of a job that raised or died."""

    cause: str


def _guarded(number: int, job: Callable[[], Any]) -> tuple[int, Any]:
    try:
        return number, job()
    except OSError as error:
        return number, Crash(f"{error.filename}: {error.strerror}.")
    except Exception as error:  # noqa: BLE001 (one patient must not end a run of days)
        return number, Crash(f"It could not be measured ({type(error).__name__}: {error}).")


def run_here(jobs: Jobs, workers: int | None) -> Results:
    """Yield results as they come. After a crash, the jobs that were under way run one by one."""
    workers, left = workers or cpu_count(), dict(jobs)

    def run(numbers: list[int]) -> Results:
        # With one worker joblib would run in this process, which a crash would then end.
        parallel = Parallel(
            max(workers, 2), return_as="generator_unordered", batch_size=1, pre_dispatch=workers
        )
        for number, result in parallel([delayed(_guarded)(x, left[x]) for x in numbers]):
            del left[number]
            yield number, result

    while left:
        try:
            yield from run(list(left))
        except TerminatedWorkerError:
            for suspect in list(left)[:workers]:
                try:
                    yield from run([suspect])
                except TerminatedWorkerError:
                    del left[suspect]
                    yield suspect, Crash(CRASHED)


def _version() -> str:
    import ecorad_node

    return ecorad_node.__version__


def run_on_cluster(jobs: Jobs, address: str) -> Results:
    """Dask moves a dead worker's jobs to the others. All must see the same paths."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        command = f"{shlex.quote(sys.executable)} -m pip install 'distributed>=2025.1'"
        raise NodeError(f"--cluster needs Dask. Run: {command}") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise NodeError(f"{address}: no Dask scheduler answers there ({error}).") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=120)
            versions = set(client.run(_version).values())
        except TimeoutError:
            raise NodeError(f"{address}: the cluster has no worker.") from None
        except ImportError:
            versions = {"none"}
        if other := versions - {__version__}:
            raise NodeError(f"{address}: a worker has EcoRad Node {min(other)}, not {__version__}.")
        waiting, running = iter(jobs.items()), as_completed()
        numbers: dict[Any, int] = {}

        def top_up() -> None:
            """A few jobs for each thread at a time keep memory flat."""
            room = 4 * max(1, sum(client.nthreads().values())) - len(numbers)
            for number, job in islice(waiting, max(room, 0)):
                future = client.submit(_guarded, number, job, pure=False)
                numbers[future] = number
                running.add(future)

        top_up()
        for future in running:
            number = numbers.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield number, Crash(CRASHED)
            top_up()
