"""A node, its workers and an archive, each on loopback ports of its own."""

import os
import signal
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, Request, build_opener

from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt

from dicom_io.network.peers import Peer
from dicom_io.network.sender import send
from ecorad_node.demo.run import HOST, free_port
from ecorad_node.store import overview
from ecorad_node.store.folder import open_folder
from tests.support.tools import ECORAD, wait_for


def http(port, path, body=None):
    with build_opener(ProxyHandler({})).open(Request(f"http://{HOST}:{port}{path}", body)) as reply:
        return reply.read()


class _Process:
    """One of our commands, which logs `ready` once it has started."""

    def launch(self):
        with self.log.open("a") as output:
            self._log_start = output.tell()
            self.process = subprocess.Popen(
                [*ECORAD, *map(str, self.command())], stdout=output, stderr=output, process_group=0
            )

    def is_ready(self):
        return self.ready.encode() in self.log.read_bytes()[self._log_start :]

    def start(self):
        self.launch()
        wait_for(lambda: self.is_ready() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    __enter__ = start

    def __exit__(self, failure, *_):
        self.process.terminate()
        try:
            assert failure or self.process.wait(30) == 0, self.log.read_text()
        finally:
            self.kill()

    def kill(self, how=signal.SIGKILL):
        """It reaches the children too."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, how)
        if how == signal.SIGKILL:
            self.process.wait()


class Node(_Process):
    """`ecorad serve` in a process of its own."""

    ready = "listens on"

    def __init__(self, folder, send_to, settings="quiet_s = 0.5", more=()):
        self.data, self.log = folder / "node", folder / "node.log"
        self.config = folder / "node.toml"
        self.config.write_text(settings)
        self.more = more
        self.send_to, self.port, self.console_port = send_to, free_port(), free_port()

    def command(self):
        yield from ("serve", "--data", self.data, "--config", self.config, *self.more)
        yield from ("--port", self.port, "--console-port", self.console_port)
        for address in self.send_to:
            yield from ("--send-to", address)

    def send(self, *paths):
        for path in paths:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                send(file, Peer("ECORAD", HOST, self.port), "TEST")

    def cases(self):
        with open_folder(self.data) as folder:
            return _cases(folder)

    def settle(self, seconds=90):
        """Wait until there is nothing left to file, compute or deliver, and return the cases."""

        def settled():
            cases = [] if any(self.data.glob("inbox/*")) else _cases(folder)
            busy = any(x.state in overview.BUSY or "delivery" in str(x.detail) for x in cases)
            return not busy and cases

        with open_folder(self.data) as folder:
            return wait_for(settled, seconds, every_s=seconds / 900)


def _cases(folder):
    return overview.page(folder, limit=None)[::-1] + overview.without_images(folder)


class Worker(_Process):
    ready = "The worker is ready"

    def __init__(self, node, name):
        self.data, self.log = node.data, node.log.with_stem(name)

    def command(self):
        return "worker", "--data", self.data


class Archive:
    """Keeps what it is sent, in order, repeats included: reports in `files`, the rest in `others`.

    It answers with `status`, and refuses the classes in `refused` whatever that is.
    """

    def __init__(self, folder):
        self.folder, self.port, self.files, self.status = folder, free_port(), [], 0
        self.others, self.refused = [], set()
        self.address = f"ARCHIVE@{HOST}:{self.port}"

    def _store(self, event):
        kind = event.request.AffectedSOPClassUID
        if kind in self.refused:
            return 0x0122
        if self.status == 0:
            path = self.folder / f"received-{self.port}-{len(self.files + self.others)}.dcm"
            in_chunks = event.request._dataset_path  # a listener in this process switches it on
            path.write_bytes(in_chunks.read_bytes() if in_chunks else event.encoded_dataset())
            (self.files if "SR" in kind.name else self.others).append(path)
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
