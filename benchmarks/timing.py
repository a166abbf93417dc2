"""Clocks for calls and for whole processes."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

ECORAD = (sys.executable, "-m", "ecorad_node")

# A child's peak includes that of its parent at the fork, so a small process stands between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def seconds(call: Callable[[], object], runs: int = 5) -> float:
    """The median of several runs."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def output(*command: object) -> str:
    return subprocess.check_output([str(part) for part in command], text=True)


def peak_mb(*command: object) -> float:
    """The most memory that a process held, on Linux."""
    return float(output(sys.executable, "-c", _PEAK, *command))
