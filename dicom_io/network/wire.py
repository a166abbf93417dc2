"""Whole PDUs over a socket, within limits of size and time."""

import socket
import struct
import time
from collections.abc import Iterator

from dicom_io import limits
from dicom_io.errors import DicomError, TooLargeError

P_DATA_TYPE = 4
COMMAND, LAST = 1, 2  # the bits of a fragment's control byte
_PDU = struct.Struct(">BxL")
_FRAGMENT = struct.Struct(">LBB")


class Wire:
    """Reads as much as has come, since each call to the system makes threads change places."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._buffer = memoryview(bytearray(16 * limits.KIB))
        self._start = self._end = 0  # of what has come and is not yet handed out
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, pdu: bytes) -> None:
        self._connection.settimeout(limits.PDU_S)
        self._connection.sendall(pdu)
        # Senders that leave Nagle's algorithm on would wait 40 ms an image for our delayed ACK.
        # Linux goes back to delaying whenever we answer.
        if hasattr(socket, "TCP_QUICKACK"):
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def receive(self, wait_s: float) -> memoryview:
        """The next PDU, with its header. It is overwritten by the one after."""
        if self._start == self._end:
            self._start = self._end = 0
        self._await(_PDU.size, wait_s)
        kind, length = _PDU.unpack_from(self._buffer, self._start)
        if not 1 <= kind <= 7:
            raise DicomError("what it sends is not DICOM; check that both ends agree on TLS")
        most = limits.PDU_BYTES if kind == P_DATA_TYPE else limits.NEGOTIATION_BYTES
        if length > most:
            raise TooLargeError(f"a PDU is longer than {most} bytes")
        self._await(_PDU.size + length, min(wait_s, limits.PDU_S))
        start, self._start = self._start, self._start + _PDU.size + length
        return self._buffer[start : self._start]

    def _await(self, count: int, wait_s: float) -> None:
        """The time is for all of it, so a peer gains nothing by sending a byte at a time."""
        if self._start + count > len(self._buffer):
            pending = self._buffer[self._start : self._end]
            if count > len(self._buffer):
                self._buffer = memoryview(bytearray(_PDU.size + limits.PDU_BYTES))
            self._buffer[: len(pending)] = pending
            self._start, self._end = 0, len(pending)
        deadline = time.monotonic() + wait_s
        while self._end < self._start + count:
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                raise TimeoutError("timed out")
            self._connection.settimeout(left_s)
            received = self._connection.recv_into(self._buffer[self._end :])
            if not received:
                raise ConnectionAbortedError("the connection was closed")
            self._end += received


def fragments(pdu: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """The context id, control byte and content of each value in a P-DATA-TF, without copying."""
    start = _PDU.size
    while start < len(pdu):
        if start + _FRAGMENT.size > len(pdu):
            raise DicomError("a PDU is malformed")
        length, context_id, control = _FRAGMENT.unpack_from(pdu, start)
        end = start + 4 + length
        if length < 2 or end > len(pdu):
            raise DicomError("a PDU is malformed")
        yield context_id, control, pdu[start + _FRAGMENT.size : end]
        start = end
