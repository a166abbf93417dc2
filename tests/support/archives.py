"""The archives of others, on loopback ports of their own: Orthanc, and DCMTK's programs."""

import json
import os
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from dicom_io.network.peers import Peer
from ecorad_node.demo.run import HOST, free_port
from tests.support.tools import absent, tool, wait_for

DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


@contextmanager
def serving(command, log, *ports):
    """Run a program until the block ends, which begins once it listens on every port."""

    def listening(port):
        assert process.poll() is None, log.read_text()
        with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return True

    environment = os.environ | {"TCP_NODELAY": "1"}  # or DCMTK's code waits 40 ms a message
    with log.open("a") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            stdout=output,
            stderr=output,
            env=environment,
        )
    try:
        for port in ports:
            wait_for(lambda port=port: listening(port))
        yield process
    finally:
        process.kill()  # Orthanc takes seconds over a polite stop, and its files survive this one
        process.wait()


@dataclass(frozen=True)
class Orthanc:
    peer: Peer
    url: str
    http: httpx.Client

    @property
    def dicomweb(self):
        return f"{self.url}/dicom-web"

    def call(self, method, path, **options):
        """Its REST API. The options are those of httpx."""
        response = self.http.request(method, path, **options)
        assert response.is_success, response.text
        return response.json() if "json" in response.headers.get("Content-Type", "") else None

    def load(self, *paths):
        """Upload files and folders, and return Orthanc's ids of the instances."""
        files = [x for path in paths for x in (sorted(path.iterdir()) if path.is_dir() else [path])]
        return [self.call("POST", "/instances", content=x.read_bytes())["ID"] for x in files]

    def uids(self):
        listed = self.call("GET", "/instances?expand")
        return {each["MainDicomTags"]["SOPInstanceUID"] for each in listed}

    def know(self, peer, **options):
        """Add a modality, under its AE title, for C-MOVE, commitment reports and pushes."""
        modality = {"AET": peer.ae_title, "Host": peer.host, "Port": peer.port, **options}
        self.call("PUT", f"/modalities/{peer.ae_title}", json=modality)


@contextmanager
def orthanc(folder, **settings):
    """Start Orthanc with DICOMweb. `settings` are its own."""
    if not DICOMWEB_PLUGIN.exists():
        absent("Orthanc's DICOMweb plugin is not installed")
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        "StorageDirectory": str(folder / "orthanc"),
        "IndexDirectory": str(folder / "orthanc"),
        "HttpPort": free_port(),
        "DicomPort": free_port(),
        "DicomAet": "ORTHANC",
        "AuthenticationEnabled": False,
        "RemoteAccessAllowed": False,
        "SyncStorageArea": False,
        "Plugins": [str(DICOMWEB_PLUGIN)],
        **{f"DicomAlwaysAllow{service}": True for service in ("Find", "Get", "Move")},
        **settings,
    }
    (folder / "orthanc.json").write_text(json.dumps(settings, default=str))
    url = f"http://{HOST}:{settings['HttpPort']}"
    command = [tool("Orthanc"), folder / "orthanc.json"]
    with (
        serving(command, folder / "orthanc.log", settings["DicomPort"], settings["HttpPort"]),
        httpx.Client(
            base_url=url,
            auth=next(iter(settings.get("RegisteredUsers", {}).items()), None),
            timeout=60,
            trust_env=False,
        ) as http,
    ):
        yield Orthanc(Peer(settings["DicomAet"], HOST, settings["DicomPort"]), url, http)


@contextmanager
def storescp(folder, *options):
    """DCMTK's receiver, which writes to `folder`. Yields its address."""
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    command = [tool("storescp"), "--output-directory", folder, *options, port]
    with serving(command, folder.with_suffix(".log"), port):
        yield Peer("STORESCP", HOST, port)


@contextmanager
def dcmqrscp(folder, *destinations):
    """DCMTK's archive, which is strict about queries. It can move to `destinations`."""
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    hosts = [f"{x.ae_title.lower()} = ({x.ae_title}, {x.host}, {x.port})" for x in destinations]
    lines = [
        *(f"NetworkTCPPort = {port}", "MaxPDUSize = 16384", "MaxAssociations = 16"),
        *("HostTable BEGIN", *hosts, "HostTable END", "VendorTable BEGIN", "VendorTable END"),
        *("AETable BEGIN", f"DCMQRSCP {folder} RW (100, 1024mb) ANY", "AETable END"),
    ]
    settings = folder.with_suffix(".cfg")
    settings.write_text("\n".join(lines) + "\n")
    command = [tool("dcmqrscp"), "--config", settings, "--check-find", "--check-move"]
    with serving(command, folder.with_suffix(".log"), port):
        yield Peer("DCMQRSCP", HOST, port)


@contextmanager
def in_background(server):
    """Run a server of the standard library, and yield its port."""
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def tls_proxy(context, port):
    """Ends TLS in front of a port. Debian's Orthanc 1.10 crashes on any HTTPS request."""

    def relay(connection, *_):
        with (
            suppress(OSError),
            context.wrap_socket(connection, server_side=True) as outer,
            socket.create_connection((HOST, port)) as inner,
        ):
            other = {outer: inner, inner: outer}
            while chunk := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                other[ready].sendall(chunk)

    return in_background(socketserver.ThreadingTCPServer((HOST, 0), relay))
