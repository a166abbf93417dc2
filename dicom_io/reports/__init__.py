"""Structured Reports on template TID 1500."""
