"""The ways in which the node refuses its input."""


class NodeError(ValueError):
    """A setting, a folder or a request cannot be used."""


class HoldError(NodeError):
    """A case needs a person's decision. The message says which."""
