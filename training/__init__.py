"""Scripts that rebuild the bundled models from public data."""
