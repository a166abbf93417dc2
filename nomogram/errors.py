"""The ways in which this package refuses its input."""


class NomogramError(ValueError):
    """A table or a model cannot be used."""


class TableError(NomogramError):
    """A table cannot be read, or holds a value that means nothing."""


class ModelError(NomogramError):
    """A model cannot be loaded or fitted."""
