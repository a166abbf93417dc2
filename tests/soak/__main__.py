import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.soak.run import soak
from tests.support.postgres import postgres
from tests.support.tools import tool

parser = argparse.ArgumentParser(description="All of it runs on loopback, in a temporary folder.")
parser.add_argument("--cases", type=int, default=200)
parser.add_argument("--kills", type=int, default=50)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--postgresql", action="store_true", help="and two workers")
parser.add_argument("--keep", type=Path, help="a new folder for the logs and the reports")
parser.add_argument("--inside", nargs="?", const="", help=argparse.SUPPRESS)
options = parser.parse_args()

with ExitStack() as stack:
    if options.inside is None:
        # A disk that may be filled needs a mount, which needs a namespace of its own.
        url = stack.enter_context(postgres()).new_database() if options.postgresql else ""
        command = [tool("unshare"), "--map-root-user", "--mount", sys.executable, "-m", __package__]
        sys.exit(subprocess.run([*command, *sys.argv[1:], "--inside", url]).returncode)
    folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder.mkdir(exist_ok=True)
    print(soak(folder, options.cases, options.kills, options.seed, options.inside))
