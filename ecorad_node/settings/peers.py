"""The systems that the node sends to or fetches from, and the secrets that they ask for."""

import ipaddress
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)

from dicom_io.network.peers import Peer
from dicom_io.network.tls import Credentials
from ecorad_node.errors import NodeError


class Output(StrEnum):
    """The forms that a report can take, and the outlines that the node writes."""

    SR = "sr"
    PDF = "pdf"
    SUMMARY = "summary"
    SUBREGIONS = "subregions"
    FHIR = "fhir"
    JSON = "json"
    OUTLINE = "outline"


# DICOM objects that go with the Structured Report, for viewers that show none.
DOCUMENTS = (Output.PDF, Output.SUMMARY, Output.SUBREGIONS)
# An archive that refuses one of these must still get its reports.
EXTRAS = (*DOCUMENTS, Output.OUTLINE)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def with_port(peer: Peer) -> Peer:
    if peer.port is None:
        raise ValueError(f"{peer} needs a port, as in {peer}:104")
    return peer


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.query:
        raise ValueError("a URL must hold no secret and no query; use authorization")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{url!r} is not a URL such as https://pacs.example.org/dicom-web")
    return url.rstrip("/")


Address = Annotated[
    Peer,
    BeforeValidator(lambda x: Peer.parse(x) if isinstance(x, str) else x),
    PlainSerializer(str),
]
Url = Annotated[str, AfterValidator(_web_address)]


class Secret(Section):
    """Where a secret is. Settings never hold one, so they may be shown and stored."""

    file: Path | None = None
    env: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _names_one_place(cls, value: object) -> object:
        if not isinstance(value, dict) or sum(map(bool, value.values())) != 1:
            raise ValueError('say where the secret is, as { file = "PATH" } or { env = "NAME" }')
        return value

    def read(self) -> str:
        try:
            value = self.file.read_text("utf-8-sig") if self.file else os.getenv(self.env or "", "")
        except OSError as error:
            raise NodeError(f"{self.file}: {error.strerror}.") from error
        value = value.strip()
        if not (value and value.isascii() and value.isprintable()):
            raise NodeError(
                f"{self.file or self.env}: it must hold a secret, as one line of ASCII."
            )
        return value


class Tls(Section):
    """The node's own certificate and key, and the authorities that it trusts."""

    certificate: Path | None = Field(default=None, description="The node's own, as PEM.")
    key: Path | None = Field(default=None, description="Its private key, unencrypted.")
    authorities: Path | None = Field(
        default=None, description="Whom to trust. With none, peers are checked by system roots."
    )

    @property
    def credentials(self) -> Credentials:
        return Credentials(self.certificate, self.key, self.authorities)


class Remote(Section):
    """Another system, which is reached in one of four ways."""

    dicom: Annotated[Address, AfterValidator(with_port)] | None = Field(
        default=None, description="An archive, as `AET@HOST:PORT`."
    )
    dicomweb: Url | None = Field(default=None, description="An archive's DICOMweb base URL.")
    fhir: Url | None = Field(default=None, description="A FHIR server's base URL.")
    folder: Path | None = Field(default=None, description="A folder to write outputs to.")
    tls: bool = Field(default=False, description="Call a `dicom` peer with TLS.")
    commit: bool = Field(default=False, description="Ask a `dicom` peer for storage commitment.")
    retrieve_by: Literal["get", "move"] = Field(
        default="move", description="For C-MOVE, the archive must know our title and address."
    )
    authorization: Secret | None = Field(
        default=None,
        description="Where the whole header value is, such as `Bearer …`: "
        '`{ file = "PATH" }` or `{ env = "NAME" }`. Beyond loopback it needs an `https` URL.',
    )

    @property
    def is_archive(self) -> bool:
        return bool(self.dicom or self.dicomweb)

    @property
    def is_unencrypted(self) -> bool:
        """Whether others on the network could read what passes."""
        if self.dicom:
            return not (self.tls or is_loopback(self.dicom.host))
        url = urlsplit(self.dicomweb or self.fhir or "")
        return url.scheme == "http" and not is_loopback(url.hostname or "")

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Those that it can take."""
        if self.folder:
            return tuple(Output)
        return (Output.SR, *EXTRAS) if self.is_archive else (Output.FHIR,)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(map(bool, (self.dicom, self.dicomweb, self.fhir, self.folder))) != 1:
            raise ValueError("give exactly one of dicom, dicomweb, fhir and folder")
        if (self.tls or self.commit) and not self.dicom:
            raise ValueError("tls and commit are for a dicom peer; a URL asks for TLS with https")
        if self.authorization and (self.is_unencrypted or not (self.dicomweb or self.fhir)):
            raise ValueError("authorization needs an https URL, or anyone on the way could read it")
        return self
