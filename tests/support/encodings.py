"""DICOM written byte by byte, so that it can be as wrong as a test needs."""

import socket
import struct
from contextlib import suppress
from io import BytesIO

from pydicom import uid
from pynetdicom.dsutils import decode, encode, split_dataset

from dicom_io.attributes import dataset_of

ACCEPT, REJECT, DATA, RELEASED, ABORT = 2, 3, 4, 6, 7
RELEASE = b"\5\0\0\0\0\4\0\0\0\0"
OPEN_ITEM = struct.pack("<HHl", 0xFFFE, 0xE000, -1)
EMPTY_ITEM = struct.pack("<HHL", 0xFFFE, 0xE000, 0)
ITEM_END = struct.pack("<HHL", 0xFFFE, 0xE00D, 0)
SEQUENCE_END = struct.pack("<HHL", 0xFFFE, 0xE0DD, 0)


def long_element(tag, vr, length=0xFFFFFFFF):
    """The start of an attribute in Explicit VR Little Endian."""
    return struct.pack("<HH2s2xL", tag >> 16, tag & 0xFFFF, vr, length)


def content_of(path):
    return path.read_bytes()[split_dataset(path)[1] :]


def pdu(kind, body):
    return struct.pack(">BxL", kind, len(body)) + body


def association_request(sop_class=uid.CTImageStorage, most_bytes=16384):
    def item(kind, body):
        return struct.pack(">BxH", kind, len(body)) + body

    syntaxes = item(0x30, sop_class.encode()) + item(0x40, uid.ExplicitVRLittleEndian.encode())
    return pdu(
        1,
        struct.pack(">H2x16s16s32x", 1, b"ECORAD".ljust(16), b"PACS".ljust(16))
        + item(0x10, b"1.2.840.10008.3.1.1.1")
        + item(0x20, b"\1\0\0\0" + syntaxes)
        + item(0x50, item(0x51, struct.pack(">L", most_bytes)) + item(0x52, b"2.25.1")),
    )


def fragment(control, body, context=1):
    return pdu(DATA, struct.pack(">LBB", len(body) + 2, context, control) + body)


def store_command(**changes):
    fields = {
        "AffectedSOPClassUID": uid.CTImageStorage,
        "CommandField": 1,
        "MessageID": 7,
        "Priority": 0,
        "CommandDataSetType": 0,
        "AffectedSOPInstanceUID": "2.25.1",
    }
    return fragment(3, encode(dataset_of(**(fields | changes)), True, True))


def store(content, **changes):
    half = len(content) // 2
    return store_command(**changes) + fragment(0, content[:half]) + fragment(2, content[half:])


class Call:
    """A bare connection to a listener."""

    def __init__(self, peer):
        self.socket = socket.create_connection((peer.host, peer.port), timeout=10)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.answers = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answers.close()
        self.socket.close()

    def send(self, content):
        with suppress(ConnectionError):  # it may hang up before it has heard all
            self.socket.sendall(content)
        return self

    def associate(self, *options):
        assert self.send(association_request(*options)).read()[0] == ACCEPT
        return self

    def read(self):
        """The type and body of the next PDU. The type is None once the connection is closed."""
        with suppress(ConnectionResetError):
            if head := self.answers.read(6):
                return head[0], self.answers.read(int.from_bytes(head[2:]))
        return None, b""

    def response(self):
        command, control = b"", 0
        while not control & 2:
            kind, body = self.read()
            assert kind == DATA
            command, control = command + body[6:], body[5]
        return decode(BytesIO(command), True, True)

    def rest(self):
        """The types of all that comes until the listener closes the connection."""
        return list(iter(lambda: self.read()[0], None))


def mutated(content, chance, within=None):
    """Overwrite, insert, drop or cut off a few bytes among the first `within`."""
    changed = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(min(within or len(changed), len(changed)) or 1)
        junk = chance.choice([b"\0", b"\xff", b"\xff" * 4, OPEN_ITEM, chance.randbytes(1)])
        width = chance.choice([len(junk)] * 6 + [0, 8, len(changed)])
        changed[at : at + width] = junk
    return bytes(changed)
