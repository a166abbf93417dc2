"""Puts DIMSE messages together from their fragments: an instance on disk, the rest in memory."""

import struct
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import decode
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.presentation import PresentationContext

from dicom_io import limits
from dicom_io.errors import DicomError, TooLargeError, reading
from dicom_io.instances import Instance
from dicom_io.network.arrival import NAME, Arrival

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
NOT_AUTHORIZED, PROCESSING_FAILURE = 0x0124, 0x0110
COMMAND, LAST = 1, 2  # the bits of a fragment's control byte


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

    def answer(self, services: DIMSEServiceProvider, status: int, comment: str = "") -> None:
        request, response = self.primitive, type(self.primitive)()
        response.MessageIDBeingRespondedTo = request.MessageID
        for keyword in ("AffectedSOPClassUID", "AffectedSOPInstanceUID", "EventTypeID"):
            if getattr(request, keyword, None) is not None:
                setattr(response, keyword, getattr(request, keyword))
        response.Status = status
        if comment:
            plain = comment.encode("ascii", "replace").decode()
            response.ErrorComment = plain.replace("\\", "/")[:64]
        services.send_msg(response, self.context.context_id or 0)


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
        decoded, whole = DIMSEMessage(), P_DATA()
        command, self._command = bytes([COMMAND | LAST]) + self._command, bytearray()
        whole.presentation_data_value_list.append((context.context_id or 0, command))
        with reading("a command"):
            complete = decoded.decode_msg(whole)
            message = Message(context, decoded.message_to_primitive())
            valid = message.is_response or message.primitive.is_valid_request
        if not valid:
            raise DicomError("a request lacks a required field")
        if complete:
            return message
        self._open, self._content = message, decoded.data_set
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
        value = uid.encode("ascii", "replace") + b"\0" * (len(uid) % 2)
        group += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
    return bytes(128) + b"DICM" + struct.pack("<HH2sHL", 2, 0, b"UL", 4, len(group)) + group
