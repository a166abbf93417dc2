"""Imported by the process that children are forked from, so that no job pays for this again."""

# ruff: noqa: E402
import atexit
import gc
import os
import shutil

gc.disable()  # sweeping would add a third to the time of these imports

import numba
import wsidicom  # noqa: F401

import ecorad_node.work.child  # noqa: F401
from dicom_io.reports.tree import load_tables
from ecorad_node.work.isolation import SOCKET_FOLDER

load_tables()
numba.njit(lambda: 0)()  # Numba fills its own tables at the first kernel, be it ever so small
gc.freeze()  # a child that swept all this would also copy it
gc.enable()
# This process ends by itself once the node has, even if the node was killed.
atexit.register(shutil.rmtree, os.environ[SOCKET_FOLDER], ignore_errors=True)
