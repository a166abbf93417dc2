"""`ecorad demo`: a drawn patient, sent through a real node."""
