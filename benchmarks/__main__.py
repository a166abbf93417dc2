"""Reruns the benchmarks, and says of each figure whether its target holds.

The exit status is 1 if a target is missed, a peer is not installed or a part fails.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.parts import Part, all_parts


def run(name: str, part: Part, data: Path) -> Iterator[str]:
    """Prints the part's figures, and yields what is amiss."""
    started = time.perf_counter()
    print(f"\n== {name}", flush=True)
    if absent := [peer for peer in part.peers if not peer.is_installed()]:
        for peer in absent:
            print(line := f"NOT RUN {name}: {peer.name} is missing. To get it: {peer.how}")
            yield line
        return
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ):
        try:
            for figure in part.measure(data, Path(scratch)):
                print(figure, flush=True)
                if figure.misses:
                    yield str(figure)
        except (Exception, SystemExit) as error:  # noqa: BLE001 (the other parts go on)
            traceback.print_exc()
            yield f"FAILED {name}: {error!r}"
    print(f"({time.perf_counter() - started:.0f} s)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the public test data")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(all_parts())}; by default all")
    for peer in ("pyradiomics", "histomicstk"):
        parser.add_argument(
            f"--{peer}", default=sys.executable, metavar="PYTHON", help="an interpreter that has it"
        )
    options = parser.parse_intermixed_args()
    parts = all_parts(options.pyradiomics, options.histomicstk)
    if unknown := [name for name in options.parts if name not in parts]:
        parser.error(f"{unknown[0]} is not one of {', '.join(parts)}")
    if not (data := options.data.resolve()).joinpath("ct/colon").is_dir():
        parser.error(f"{options.data} is not the folder of test data")
    amiss = [line for name in options.parts or parts for line in run(name, parts[name], data)]
    print("\n== Amiss" if amiss else "\nEvery target that was run holds.", *amiss, sep="\n")
    sys.exit(bool(amiss))


if __name__ == "__main__":
    main()
