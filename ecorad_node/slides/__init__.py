"""The files that `ecorad slide` reads and writes."""
