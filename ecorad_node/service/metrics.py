"""Counts what this process has done. No label is ever taken from a file or a request."""

from prometheus_client import Counter

RECEIVED = Counter("ecorad_instances_received", "Instances acknowledged.", ["role"])
REFUSED = Counter("ecorad_refusals", "Callers and instances that were turned away.")
JOBS = Counter("ecorad_jobs", "Jobs that have ended.", ["lane", "outcome"])
DELIVERIES = Counter("ecorad_deliveries", "Attempts to deliver.", ["destination", "outcome"])
SEARCHES = Counter("ecorad_searches", "Times that an archive was asked.", ["source", "outcome"])
