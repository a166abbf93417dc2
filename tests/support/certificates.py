"""A throwaway certificate authority, run by the openssl program."""

from dicom_io.network.tls import Credentials
from tests.support.tools import run, tool

LOOPBACK = "IP:127.0.0.1,DNS:localhost"


class Authority:
    def __init__(self, folder, name="authority"):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.certificate, self.key = self._make(name, "-addext", "keyUsage=keyCertSign,cRLSign")

    def issue(self, name, hosts=LOOPBACK):
        """Credentials for a client or a server, which trust this authority."""
        files = self._make(
            name,
            *("-CA", self.certificate, "-CAkey", self.key),
            *("-addext", f"subjectAltName={hosts}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
        )
        return Credentials(*files, self.certificate)

    @property
    def trust(self):
        """Credentials with no certificate of their own."""
        return Credentials(authorities=self.certificate)

    def _make(self, name, *options):
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        run(
            *(tool("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", 2),
            *("-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *options),
        )
        return certificate, key
