"""A node, an archive and Orthanc, each on loopback ports of its own."""

import json
import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt

from dicom_io.network.peers import Peer
from dicom_io.network.sender import send
from ecorad_node.demo.run import HOST, free_port
from ecorad_node.store.folder import open_folder
from ecorad_node.store.overview import summarise
from tests.support.tools import ECORAD, tool, wait_for


def http(port, path, body=None):
    with build_opener(ProxyHandler({})).open(Request(f"http://{HOST}:{port}{path}", body)) as reply:
        return reply.read()


def wait_for_port(process, port):
    def listening():
        assert process.poll() is None, "the server has stopped"
        with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return True

    wait_for(listening)


class Node:
    """`ecorad serve` in a process of its own."""

    def __init__(self, folder, send_to, settings="quiet_s = 0.5", more=()):
        self.data, self.log = folder / "node", folder / "node.log"
        self.config = folder / "node.toml"
        self.config.write_text(settings)
        self.more = more
        self.send_to, self.port, self.console_port = send_to, free_port(), free_port()

    def start(self):
        command = [*ECORAD, "serve", "--data", self.data, "--config", self.config, *self.more]
        command += ["--port", str(self.port), "--console-port", str(self.console_port)]
        for address in self.send_to:
            command += ["--send-to", address]
        with self.log.open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        wait_for_port(self.process, self.console_port)
        return self

    __enter__ = start

    def __exit__(self, *_):
        self.process.terminate()
        try:
            assert self.process.wait(30) == 0, self.log.read_text()
        finally:
            self.process.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def send(self, *paths):
        for path in paths:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                send(file, Peer("ECORAD", HOST, self.port), "TEST")

    def cases(self):
        with open_folder(self.data) as folder:
            return summarise(folder)

    def settle(self):
        """Wait until there is nothing left to compute or deliver, and return the cases."""

        def settled():
            cases = self.cases()
            busy = any(
                x.state in ("queued", "running") or "delivery" in str(x.detail) for x in cases
            )
            return not busy and cases

        return wait_for(settled)


class Archive:
    """Keeps what it is sent, in order, repeats included."""

    def __init__(self, folder):
        self.folder, self.port, self.files, self.status = folder, free_port(), [], 0
        self.address = f"ARCHIVE@{HOST}:{self.port}"

    def _store(self, event):
        if self.status == 0:
            path = self.folder / f"received-{self.port}-{len(self.files)}.dcm"
            in_chunks = event.request._dataset_path  # a listener in this process switches it on
            path.write_bytes(in_chunks.read_bytes() if in_chunks else event.encoded_dataset())
            self.files.append(path)
        return self.status

    def __enter__(self):
        self.entity = AE("ARCHIVE")
        self.entity.supported_contexts = AllStoragePresentationContexts
        handlers = [(evt.EVT_C_STORE, self._store)]
        self.entity.start_server((HOST, self.port), block=False, evt_handlers=handlers)
        return self

    def __exit__(self, *_):
        self.entity.shutdown()

    @property
    def reports(self):
        return [dcmread(path) for path in self.files]


@contextmanager
def orthanc(folder, dicom_port, node_port):
    """Start Orthanc with the node as a modality, and yield its HTTP port."""
    port = free_port()
    settings = {
        "StorageDirectory": str(folder / "orthanc"),
        "IndexDirectory": str(folder / "orthanc"),
        "HttpPort": port,
        "DicomPort": dicom_port,
        "DicomAet": "ORTHANC",
        "AuthenticationEnabled": False,
        "RemoteAccessAllowed": False,
        "DicomModalities": {"ecorad": ["ECORAD", HOST, node_port]},
    }
    (folder / "orthanc.json").write_text(json.dumps(settings))
    with (folder / "orthanc.log").open("w") as log:
        process = subprocess.Popen([tool("Orthanc"), folder / "orthanc.json"], stderr=log)
    try:
        wait_for_port(process, port)
        yield port
    finally:
        process.terminate()
        process.wait()
