"""The ways in which a FHIR message is refused. `issue` is the OperationOutcome's code."""

from ecorad_node.errors import NodeError


class FhirError(NodeError):
    """The message is valid FHIR, and cannot be taken as a colorectal cancer's stage."""

    status, issue = 422, "business-rule"


class MalformedError(FhirError):
    status, issue = 400, "structure"


class UnknownCodeError(FhirError):
    issue = "code-invalid"


class AmbiguousPatientError(FhirError):
    issue = "multiple-matches"


class ConflictError(FhirError):
    """It contradicts what the node already has, and nothing says which is right."""

    status, issue = 409, "conflict"
