"""Whole PDUs over a socket, within limits of size and time."""

import socket
import struct
import time
from collections.abc import Iterator

from dicom_io import limits
from dicom_io.errors import DicomError, TooLargeError

P_DATA_TYPE = 4
_PDU = struct.Struct(">BxL")
_FRAGMENT = struct.Struct(">LBB")


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._buffer = memoryview(bytearray(limits.KIB))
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
        deadline = time.monotonic() + wait_s
        self._fill(0, _PDU.size, deadline)
        kind, length = _PDU.unpack_from(self._buffer)
        if not 1 <= kind <= 7:
            raise DicomError("what it sends is not DICOM; check that both ends agree on TLS")
        most = limits.PDU_BYTES if kind == P_DATA_TYPE else limits.NEGOTIATION_BYTES
        if length > most:
            raise TooLargeError(f"a PDU is longer than {most} bytes")
        end = _PDU.size + length
        if end > len(self._buffer):
            self._buffer = memoryview(bytearray(end))
            _PDU.pack_into(self._buffer, 0, kind, length)
        self._fill(_PDU.size, end, time.monotonic() + min(wait_s, limits.PDU_S))
        return self._buffer[:end]

    def _fill(self, start: int, end: int, deadline: float) -> None:
        """The deadline is for all of it, so a peer gains nothing by sending a byte at a time."""
        while start < end:
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                raise TimeoutError("timed out")
            self._connection.settimeout(left_s)
            count = self._connection.recv_into(self._buffer[start:end])
            if not count:
                raise ConnectionAbortedError("the connection was closed")
            start += count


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
