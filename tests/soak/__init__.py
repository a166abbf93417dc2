"""Sends many cases through a node while things go wrong: python -m tests.soak --help."""
