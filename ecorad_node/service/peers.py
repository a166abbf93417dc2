"""Makes the client for each kind of peer."""

from dataclasses import dataclass
from pathlib import Path

from dicom_io.network.archive import SendError
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.web import WebArchive
from ecorad_node.fhir.client import FhirServer
from ecorad_node.files import write_durably
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import Remote


@dataclass(frozen=True)
class DropFolder:
    """A folder that some other program reads."""

    path: Path

    def echo(self) -> None:
        # It is never made, or a share that is not mounted would swallow reports.
        if not self.path.is_dir():
            raise SendError(f"{self.path} is not a folder")

    def put(self, name: str, content: bytes) -> None:
        self.echo()
        try:
            write_durably(self.path / name, content, 0o640)
        except OSError as error:
            raise SendError(f"{self.path} cannot be written ({error.strerror})") from error


Client = DimseArchive | WebArchive | FhirServer | DropFolder


def connect(remote: Remote, settings: Settings) -> Client:
    """Secrets and certificates are read at each call, so they can be changed without a restart."""
    credentials, most_bytes = settings.tls.credentials, settings.most_instance_bytes
    authorization = remote.authorization.read() if remote.authorization else None
    if remote.dicom:
        tls = credentials.client_context() if remote.tls else None
        return DimseArchive(remote.dicom, settings.ae_title, tls, remote.retrieve_by, most_bytes)
    if remote.dicomweb:
        return WebArchive(remote.dicomweb, authorization, credentials, most_bytes)
    if remote.fhir:
        return FhirServer(remote.fhir, authorization, credentials)
    assert remote.folder
    return DropFolder(remote.folder)
