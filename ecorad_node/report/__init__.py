"""Turns results into Structured Reports, each of which names the one that it replaces."""
