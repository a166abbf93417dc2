"""Data folders as released versions left them."""

import tarfile
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "ecorad_node/released"


def released(version, scratch):
    with tarfile.open(RELEASED / f"folder-{version}.tar.xz") as file:
        file.extractall(scratch / "old", filter="data")
    return scratch / "old/node"
