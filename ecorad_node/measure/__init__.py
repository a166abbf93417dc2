"""Runs the feature code on the chosen inputs, and remembers what it found."""
