"""Imported by the process that children are forked from, so that no job pays for this again."""

import gc

import wsidicom  # noqa: F401

import ecorad_node.work.child  # noqa: F401
from dicom_io.reports.tree import load_tables

load_tables()
gc.freeze()  # a child that swept all this would also copy it
