from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from queue import Queue

import pytest

from dicom_io.network.listener import listen
from dicom_io.network.peers import Peer
from tests.support.archives import HOST, free_port
from tests.support.certificates import Authority


@dataclass
class Receiver:
    """Where a listener or a retrieval puts what it gets."""

    incoming: Path
    folder: Path
    peer: Peer | None = None
    kept: list = field(default_factory=list)
    callers: list = field(default_factory=list)
    refusals: Queue = field(default_factory=Queue)
    commitments: Queue = field(default_factory=Queue)

    def keep(self, instance, caller=None):
        instance.path.rename(self.file(instance))
        self.kept.append(instance)
        self.callers.append(caller)

    def file(self, instance):
        return self.folder / instance.digest

    @property
    def uids(self):
        return {instance.uid for instance in self.kept}

    @property
    def leftovers(self):
        return list(self.incoming.iterdir())

    def refusal(self):
        return self.refusals.get(timeout=10)


@pytest.fixture
def receiver(tmp_path):
    made = Receiver(tmp_path / "incoming", tmp_path / "kept")
    made.incoming.mkdir()
    made.folder.mkdir()
    return made


@pytest.fixture
def listener(receiver):
    """Returns a function that starts a listener, and gives its receiver."""
    with ExitStack() as stack:

        def start(*allowed, keep=receiver.keep, port=None, **options):
            receiver.peer = Peer("ECORAD", HOST, port or free_port())
            defaults = {
                "committed": lambda *report: receiver.commitments.put(report),
                "refused": lambda _, cause: receiver.refusals.put(cause),
            }
            address, peers = (HOST, receiver.peer.port), [Peer.parse(x) for x in allowed]
            stack.enter_context(
                listen(address, "ECORAD", peers, receiver.incoming, keep, **(defaults | options))
            )
            return receiver

        yield start


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def ours(authority):
    return authority.issue("ecorad")


@pytest.fixture(scope="session")
def theirs(authority):
    return authority.issue("pacs")
