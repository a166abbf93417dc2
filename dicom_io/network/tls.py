"""Turns certificate files into TLS settings."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dicom_io.errors import DicomError

OLDEST_VERSION = ssl.TLSVersion.TLSv1_2


@dataclass(frozen=True)
class Credentials:
    """PEM files: our certificate, its key (unless the two share a file), and whom we trust."""

    certificate: Path | None = None
    key: Path | None = None
    authorities: Path | None = None

    def server_context(self, *, client_certificates: bool) -> ssl.SSLContext:
        if not self.certificate:
            raise DicomError("A TLS server needs a certificate and its key.")
        if client_certificates and not self.authorities:
            # The system's roots would let in anyone who owns a domain.
            raise DicomError("To check client certificates, name the authorities that issue them.")
        context = self._context(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED if client_certificates else ssl.CERT_NONE
        return context

    def client_context(self) -> ssl.SSLContext:
        """Checks the server's chain and name, by the system's roots if no authority is given."""
        context = self._context(ssl.PROTOCOL_TLS_CLIENT)
        if not self.authorities:
            context.load_default_certs()
        return context

    def _context(self, side: int) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.minimum_version = OLDEST_VERSION
        if self.key and not self.certificate:
            raise DicomError(f"{self.key}: a key is of no use without its certificate.")
        if self.authorities:
            with _loading("it holds no PEM certificate", self.authorities):
                context.load_verify_locations(self.authorities)
        if self.certificate:
            cause = "this is not a PEM certificate with its own unencrypted key"
            with _loading(cause, *filter(None, (self.certificate, self.key))):
                # With no password at all, OpenSSL would wait for one at the terminal.
                context.load_cert_chain(self.certificate, self.key, password="")
        return context


@contextmanager
def _loading(cause: str, *paths: Path) -> Iterator[None]:
    try:
        for path in paths:
            path.open("rb").close()  # OpenSSL does not say which file it could not open
        yield
    except ssl.SSLError as error:
        raise DicomError(f"{' and '.join(map(str, paths))}: {cause}.") from error
    except OSError as error:
        raise DicomError(f"{error.filename}: it cannot be read ({error.strerror}).") from error
