"""Puts DIMSE messages together from their fragments: an instance on disk, the rest in memory."""

import struct
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dimse_primitives import C_ECHO, C_STORE, N_EVENT_REPORT
from pynetdicom.dsutils import decode
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.presentation import PresentationContext

from dicom_io import limits
from dicom_io.errors import DicomError, TooLargeError, reading
from dicom_io.instances import Instance
from dicom_io.network.arrival import NAME, Arrival
from dicom_io.network.wire import COMMAND, LAST

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
NOT_AUTHORIZED, PROCESSING_FAILURE = 0x0124, 0x0110
RESPONSES = {C_STORE: 0x8001, C_ECHO: 0x8030, N_EVENT_REPORT: 0x8100}  # their command fields
NO_DATA_SET = b"\1\1"

Decoded = tuple[Any, BytesIO | None]  # a primitive, and where its data set goes if one is to follow


@dataclass
class Message:
    """A request or a response. The instance of a C-STORE lasts until the next message begins."""

    context: PresentationContext
    primitive: Any
    arrival: Arrival | None = None
    failure: DicomError | OSError | None = None

    @property
    def is_response(self) -> bool:
        return self.primitive.MessageIDBeingRespondedTo is not None

    def instance(self) -> Instance:
        if self.failure or not self.arrival:
            raise self.failure or DicomError(f"{NAME}: it is empty.")
        return self.arrival.read()

    def event(self) -> Dataset:
        """The information of an N-EVENT-REPORT."""
        implicit = self.context.transfer_syntax[0].is_implicit_VR
        return decode(self.primitive.EventInformation, implicit, True)

    def response(self, status: int, comment: str) -> bytes:
        """The command set (PS3.7, E.1). pydicom takes as long over one as the disk over a slice."""
        request = self.primitive
        fields = {
            0x0002: request.AffectedSOPClassUID,
            0x0100: RESPONSES[type(request)],
            0x0120: request.MessageID,
            0x0800: int.from_bytes(NO_DATA_SET),
            0x0900: status,
            0x0902: comment.replace("\\", "/")[:64] or None,
            0x1000: getattr(request, "AffectedSOPInstanceUID", None),
            0x1002: getattr(request, "EventTypeID", None),
        }
        encoded = b""
        for element, field in fields.items():
            if field is not None:
                value = field.to_bytes(2, "little") if isinstance(field, int) else _padded(field)
                encoded += struct.pack("<HHL", 0, element, len(value)) + value
        return struct.pack("<HHLL", 0, 0, 4, len(encoded)) + encoded


class Assembler:
    """With no `incoming` folder, an instance is held to the limit of any other data set."""

    def __init__(self, incoming: Path | None = None, most_bytes: int = 0) -> None:
        self._incoming, self._most_bytes = incoming, most_bytes
        self._command = bytearray()
        self._open: Message | None = None  # its command has come, and its data set is due
        self._content: BytesIO | None = None
        self._arrival: Arrival | None = None

    def add(self, context: PresentationContext, control: int, part: memoryview) -> Message | None:
        """Return the message that this fragment completes, if any."""
        message = self._open
        if control & COMMAND and not message:
            self._command += part
            if len(self._command) > limits.COMMAND_BYTES:
                raise TooLargeError(f"a command is longer than {limits.COMMAND_BYTES} bytes")
            return self._begin(context) if control & LAST else None
        if control & COMMAND or not message or message.context is not context:
            raise DicomError("the fragments of a message are out of order")
        if self._content is None:
            self._spool(message, part)
        elif self._content.tell() + len(part) > limits.MESSAGE_BYTES:
            raise TooLargeError(f"a message is longer than {limits.MESSAGE_BYTES} bytes")
        else:
            self._content.write(part)
        if not control & LAST:
            return None
        self._open = None
        return message

    def discard(self) -> None:
        if self._arrival:
            self._arrival.discard()
            self._arrival = None

    def _begin(self, context: PresentationContext) -> Message | None:
        self.discard()
        command, self._command = bytes(self._command), bytearray()
        with reading("a command"):
            primitive, self._content = _store_request(command) or _any_command(command, context)
            message = Message(context, primitive)
            valid = message.is_response or primitive.is_valid_request
        if not valid:
            raise DicomError("a request lacks a required field")
        if self._content is None:
            return message
        self._open = message
        if self._incoming and isinstance(message.primitive, C_STORE) and not message.is_response:
            self._content = None
            try:
                message.arrival = self._arrival = Arrival(self._incoming, self._most_bytes)
            except OSError as error:
                message.failure = error
            self._spool(message, _file_start(message))
        return None

    def _spool(self, message: Message, part: bytes | memoryview) -> None:
        """After a failure the rest is read and dropped, since only then can we say why."""
        if self._arrival:
            try:
                self._arrival.write(part)
            except (DicomError, OSError) as error:
                message.failure = error
                self.discard()


def _any_command(command: bytes, context: PresentationContext) -> Decoded:
    decoded, whole = DIMSEMessage(), P_DATA()
    fragment = bytes([COMMAND | LAST]) + command
    whole.presentation_data_value_list.append((context.context_id or 0, fragment))
    complete = decoded.decode_msg(whole)
    return decoded.message_to_primitive(), None if complete else decoded.data_set


def _store_request(command: bytes) -> Decoded | None:
    """A short cut for the one command that comes by the thousand."""
    fields, at = {}, 0
    while at < len(command):
        tag, length = struct.unpack_from("<LL", command, at)
        fields[tag >> 16] = command[at + 8 : (at := at + 8 + length)]
    if fields.get(0x0100) != b"\1\0" or fields.get(0x0800) in (None, NO_DATA_SET):
        return None
    request = C_STORE()
    (request.MessageID,) = struct.unpack("<H", fields[0x0110])
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = (
        UID(fields[element].rstrip(b"\0 ").decode("latin-1")) for element in (0x0002, 0x1000)
    )
    request.DataSet = BytesIO()
    return request, request.DataSet


def _file_start(message: Message) -> bytes:
    """The preamble and file meta information (PS3.10, 7.1). pydicom is slow at writing them."""
    uids = {
        0x0002: message.primitive.AffectedSOPClassUID,
        0x0003: message.primitive.AffectedSOPInstanceUID,
        0x0010: message.context.transfer_syntax[0],
        0x0012: PYNETDICOM_IMPLEMENTATION_UID,
    }
    group = struct.pack("<HH2s2xL2s", 2, 0x0001, b"OB", 2, b"\0\1")
    for element, uid in uids.items():
        value = _padded(uid)
        group += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
    return bytes(128) + b"DICM" + struct.pack("<HH2sHL", 2, 0, b"UL", 4, len(group)) + group


def _padded(text: str) -> bytes:
    padding = b"\0" if isinstance(text, UID) else b" "
    return text.encode("ascii", "replace") + padding * (len(text) % 2)
