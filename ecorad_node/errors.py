"""The ways in which the node refuses its input."""

from ecorad_node.remarks import Need


class NodeError(ValueError):
    """A setting, a folder or a request cannot be used."""


class NotFoundError(NodeError):
    """There is no such case, patient or instance."""


class DatabaseUnavailableError(NodeError):
    """The database cannot be reached, read or written. The input is not at fault."""


class HoldError(NodeError):
    """A case needs a person's decision. The message says which."""

    def __init__(self, message: str, *needs: Need) -> None:
        super().__init__(message)
        self.needs = set(needs)
