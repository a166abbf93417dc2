"""A pynetdicom association that runs in its caller's thread. Only this module uses its internals.

pynetdicom gives each association two threads that poll every millisecond, and queues without
bound whatever arrives. Here its state machine, negotiation and messages are driven by blocking
reads instead: a slow disk holds the sender back, and every fault is an exception in the caller.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, cast

from pydicom import Dataset
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import split_dataset
from pynetdicom.dul import DULServiceProvider
from pynetdicom.pdu import A_ABORT_RQ
from pynetdicom.pdu_primitives import A_ABORT, A_ASSOCIATE, A_P_ABORT, A_RELEASE, P_DATA
from pynetdicom.transport import T_CONNECT, AddressInformation

from dicom_io import limits
from dicom_io.errors import DicomError, reading
from dicom_io.network.messages import Assembler, Message
from dicom_io.network.wire import COMMAND, LAST, P_DATA_TYPE, Wire, fragments

# The states of PS3.8, section 9.2.
ENDED = ("Sta1", "Sta13")
CARRYING_DATA = ("Sta6", "Sta7")
SMALLEST_PDU_BYTES = 8


class Link(Association):
    """Leaving its `with` block aborts it, unless it has ended, and removes any partial file.

    Faults of the connection raise OSError, and a peer that breaks the protocol DicomError.
    """

    def __init__(
        self,
        connection: socket.socket,
        ae_title: str,
        mode: Literal["acceptor", "requestor"],
        assembler: Assembler,
    ) -> None:
        super().__init__(AE(ae_title), mode)
        self.dul = self._provider = _Provider(self, Wire(connection))
        self.dimse = _Services(self)
        self._is_paused = True  # there is no reactor thread for requests to wait for
        self._assembler = assembler
        self._unread: Iterator[tuple[int, int, memoryview]] = iter(())
        self.serve: Callable[[Message], None] = _unexpected
        self.acse_timeout, self.dimse_timeout = limits.CONNECT_S, limits.ANSWER_S
        ours, theirs = self.acceptor, self.requestor
        if self.is_requestor:
            ours, theirs = theirs, ours
        ours.ae_title, ours.maximum_length = ae_title, limits.PDU_BYTES
        ours.implementation_version_name = self.ae.implementation_version_name
        ours.address_info = AddressInformation.from_tuple(connection.getsockname())
        theirs.address_info = AddressInformation.from_tuple(connection.getpeername())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._assembler.discard()
        if not self._provider.ended:
            abort = A_ABORT_RQ()
            abort.source = abort.reason_diagnostic = 0
            with suppress(OSError):
                self._provider.wire.send(abort.encode())

    def _bind_defaults(self) -> None:
        """Binds nothing: the default handlers format every message for a log."""

    def await_request(self) -> A_ASSOCIATE:
        self._provider.advance("Evt5")
        request = self.dul.receive_pdu(wait=True, timeout=self.acse_timeout)
        if not isinstance(request, A_ASSOCIATE):
            raise DicomError("it did not ask for an association")
        self.requestor.primitive = request
        return request

    def next_message(self, wait_s: float) -> Message | None:
        """None once the peer has released the association."""
        while True:
            for context_id, control, content in self._unread:
                if not (context := self._accepted_cx.get(context_id)):
                    raise DicomError("a message uses a context that was not accepted")
                if message := self._assembler.add(context, control, content):
                    return message
            pdu = self._provider.wire.receive(wait_s)
            if pdu[0] == P_DATA_TYPE:
                self._unread = fragments(pdu)
                continue
            self._provider.take(pdu)
            if isinstance(self.dul.receive_pdu(), A_RELEASE):
                self.acse.send_release(is_response=True)
                self.is_established = False
                return None
            raise ConnectionAbortedError("the association was aborted")

    def answer(self, request: Message, status: int, comment: str = "") -> None:
        command, room = request.response(status, comment), self.dimse.maximum_pdu_size - 6
        for start in range(0, len(command), room):
            control = COMMAND | LAST if start + room >= len(command) else COMMAND
            fragment = bytes([control]) + command[start : start + room]
            data = P_DATA()
            data.presentation_data_value_list.append((request.context.context_id or 0, fragment))
            self.dul.send_pdu(data)

    def send_file(self, path: Path, header: Dataset, context_id: int) -> int | None:
        """C-STORE a file's own bytes, a PDU at a time, and return the status."""
        request = C_STORE()
        request.MessageID = 1
        request.AffectedSOPClassUID = header.SOPClassUID
        request.AffectedSOPInstanceUID = header.SOPInstanceUID
        request._dataset_path = (path, split_dataset(path)[1])
        self.dimse.send_msg(request, context_id)
        _, response = self.dimse.get_msg(block=True)
        return response.Status if isinstance(response, C_STORE) else None


def _unexpected(_: Message) -> None:
    raise DicomError("it sent a request for a service that is not offered")


class _Services(DIMSEServiceProvider):
    @property
    def maximum_pdu_size(self) -> int:
        """A peer that sets no limit would have a whole slide read into one PDU."""
        size = min(super().maximum_pdu_size or limits.PDU_BYTES, limits.PDU_BYTES)
        if size < SMALLEST_PDU_BYTES:
            raise DicomError("it leaves no room in a PDU for a message")
        return size

    def get_msg(self, block: bool = False) -> Any:
        """Wait for a response, and serve the peer's own requests meanwhile."""
        link = cast(Link, self.assoc)
        while message := link.next_message(self.dimse_timeout or limits.ANSWER_S):
            if message.is_response:
                return message.context.context_id, message.primitive
            link.serve(message)
        raise ConnectionAbortedError("the association was released too early")


class _Provider(DULServiceProvider):
    def __init__(self, link: Link, wire: Wire) -> None:
        super().__init__(link)
        self.wire, self.ended = wire, False
        self.socket = cast(Any, _Connected(self))

    def advance(self, event: str) -> None:
        self.state_machine.do_action(event)
        self.ended = self.state_machine.current_state in ENDED

    def take(self, pdu: memoryview) -> None:
        if pdu[0] == P_DATA_TYPE and self.state_machine.current_state in CARRYING_DATA:
            return  # it crossed our request to release
        with reading("a PDU"):
            decoded, event = self._decode_pdu(bytearray(pdu))
            self._recv_pdu.put(decoded)
            self.advance(event)

    def send_pdu(self, primitive: Any) -> None:
        self.to_provider_queue.put(primitive)
        while not self.ended and self._process_recv_primitive():
            self.advance(self.event_queue.get_nowait())

    def receive_pdu(
        self, wait: bool = False, timeout: float | None = None
    ) -> A_ASSOCIATE | A_RELEASE | A_ABORT | A_P_ABORT | None:
        while wait and not self.ended and self.to_user_queue.empty():
            self.take(self.wire.receive(timeout or limits.CONNECT_S))
        return super().receive_pdu()

    def _send(self, pdu: Any) -> None:
        self.wire.send(pdu.encode())


class _Connected:
    """What the state machine expects of a transport. The link's owner opens and closes ours."""

    _is_connected = True

    def __init__(self, provider: _Provider) -> None:
        self._provider = provider
        self._ready = threading.Event()
        self._ready.set()

    def connect(self, primitive: T_CONNECT) -> None:
        primitive.result = "Evt2"
        self._provider.to_provider_queue.put(primitive)

    def close(self) -> None:
        pass

    _shutdown_socket = close
