"""The DICOM conformance statement, written from the tables that the network code itself uses."""

from collections.abc import Iterable, Sequence
from textwrap import fill

from pydicom import uid

from dicom_io import limits
from dicom_io.instances import LABEL_MAP_STORAGE, ROLES
from dicom_io.lines import REPORTS, STATES
from dicom_io.network import messages, syntaxes
from dicom_io.network.listener import REJECTIONS
from dicom_io.network.tls import OLDEST_VERSION
from dicom_io.outlines import MOST_VOXELS
from dicom_io.pixels import SOMETIMES_LOSSY
from ecorad_node.settings import Settings

SERVICES = {
    syntaxes.VERIFICATION: "both",
    syntaxes.FIND: "user",
    syntaxes.GET: "user",
    syntaxes.MOVE: "user",
    syntaxes.COMMITMENT: "user",
}
CREATED = {
    uid.Comprehensive3DSRStorage: "the report",
    uid.EnhancedSRStorage: 'the report, with `report_class = "enhanced"`',
    uid.EncapsulatedPDFStorage: "the printout",
    uid.SecondaryCaptureImageStorage: "the summary, and the sub-region series",
    uid.SegmentationStorage: "a draft outline, or one approved in the console",
}
STATUSES = {
    messages.SUCCESS: "The file is whole and synced to disk, or a routing rule discards it",
    messages.OUT_OF_RESOURCES: "The disk is full, or the node has a fault. Send it again later",
    messages.CANNOT_UNDERSTAND: "It is damaged, past a limit, or has no patient id",
    messages.NOT_AUTHORIZED: "A routing rule refuses it",
}


def statement() -> str:
    """In Markdown, for the default settings."""
    ae_title, port = (Settings.model_fields[name].default for name in ("ae_title", "port"))
    tls = OLDEST_VERSION.name.removeprefix("TLSv").replace("_", ".")
    return f"""\
# DICOM conformance statement

EcoRad Node receives CT images, tumour outlines and whole-slide images, and sends back a report.
It is for research use, and is not a medical device. `ecorad conformance` prints this page.

The default AE title is `{ae_title}` and the default port {port}. The Implementation Class UID is
that of the installed pynetdicom. Operations are synchronous.

## Services

{_uids("Role", SERVICES.items())}

Queries are hierarchical, at study and series level, by Patient ID. Retrieval is by series.
A storage commitment report is accepted on the same association, or on a new one.

Over DICOMweb the node is an origin server for STOW-RS, and a user agent for STOW-RS, QIDO-RS and
WADO-RS. Instances travel as `multipart/related; type="application/dicom"`. It follows no redirect.

## Receiving

Every storage class is accepted, also retired and private ones. These are used:

{_uids("Used as", [*ROLES.items(), *((x, "measurement") for x in REPORTS + STATES)])}

{fill(f"C-GET asks for those, and for {_names(syntaxes.COMPANIONS)}.", 100)}

Of the transfer syntaxes in a presentation context, the first in this table is chosen. For slides,
compressed ones go first. Other standard syntaxes come last. A lossy CT is not scored.

{_uids("Keeps every value", _syntaxes())}

{_table(("Status", "Meaning"), ((f"{code:04X}", meaning) for code, meaning in STATUSES.items()))}

An association is rejected when:

{_table(("Cause", "Result", "Source", "Reason"), ((x, *y) for x, y in REJECTIONS.items()))}

## Sending

{_uids("Holds", CREATED.items())}

Each instance has an association of its own, which proposes the file's own transfer syntax and an
uncompressed one. A warning status counts as stored, and so does 0111, a duplicate. Over STOW-RS,
the answer must list the instance as stored, or as a duplicate (0111 or B00E).
Private codes are of the scheme `99ECORAD`.

## Character sets and security

Every character set that pydicom knows is read. Queries that are not plain ASCII use ISO_IR 192.

TLS {tls} or later can be switched on, and callers then need a certificate from a named authority.
A server's chain and host name are always checked. A caller from beyond loopback must be listed by
AE title and address. User identity negotiation is not supported.

## Limits

{_table(("What", "Limit"), _limits())}

A file past a limit is refused, and a message past one ends its association. Pixels are decoded only
for scoring, so the limits on decoding stop the case's measurement instead.
"""


def _limits() -> list[tuple[str, str]]:
    return [
        ("An instance (`most_instance_bytes`)", _size(limits.INSTANCE_BYTES)),
        ("A deflated instance, once inflated", _size(limits.INFLATED_BYTES)),
        ("An instance that is recoded to be sent", _size(limits.RECODED_BYTES)),
        ("A header, which is all but the pixels", _size(limits.HEADER_BYTES)),
        ("A file that is searched for a measurement", _size(limits.MEASUREMENT_BYTES)),
        ("Attributes and items in a file", f"{limits.ELEMENTS:,}"),
        ("Attributes at its top level", f"{limits.TOP_ELEMENTS:,}"),
        ("Depth of sequences", str(limits.NESTING)),
        ("Fragments of compressed pixels", f"{limits.FRAGMENTS:,}"),
        ("Decoded pixels in a frame of a CT or outline", f"{limits.FRAME_PIXELS:,}"),
        ("Decoded pixels in a tile of a slide", f"{limits.TILE_PIXELS:,}"),
        ("Decoded voxels in a segment", f"{MOST_VOXELS:,}"),
        ("A P-DATA PDU", _size(limits.PDU_BYTES)),
        ("Any other PDU", _size(limits.NEGOTIATION_BYTES)),
        ("A command set", _size(limits.COMMAND_BYTES)),
        ("A data set that is not an instance", _size(limits.MESSAGE_BYTES)),
        ("Associations at once (`most_associations`)", str(limits.ASSOCIATIONS)),
        ("Connections yet to associate; the oldest gives way", str(limits.WAITING_CONNECTIONS)),
        ("Parts in a multipart body", f"{limits.PARTS:,}"),
        ("Matches of a query", f"{limits.MATCHES:,}"),
        ("A JSON answer from an archive", _size(limits.JSON_BYTES)),
        ("Each step of connecting, TLS, negotiating and releasing", f"{limits.CONNECT_S:g} s"),
        ("The rest of a PDU, once it has begun", f"{limits.PDU_S:g} s"),
        ("Silence on an incoming association", f"{limits.IDLE_S:g} s"),
        ("An archive's answer", f"{limits.ANSWER_S:g} s"),
        ("Silence during a retrieval", f"{limits.RETRIEVE_S:g} s"),
        ("A commitment report on the same association", f"{limits.COMMITMENT_S:g} s"),
    ]


def _syntaxes() -> list[tuple[str, str]]:
    return [
        *((syntax, "yes") for syntax in syntaxes.LOSSLESS),
        *(
            (syntax, "if it says so" if syntax in SOMETIMES_LOSSY else "no")
            for syntax in syntaxes.LOSSY
        ),
    ]


def _size(count: int) -> str:
    units = {"GiB": limits.GIB, "MiB": limits.MIB, "KiB": limits.KIB, "bytes": 1}
    return next(f"{count // size} {unit}" for unit, size in units.items() if count % size == 0)


def _name(known: str) -> str:
    # It is newer than pydicom's dictionary.
    return "Label Map Segmentation Storage" if known == LABEL_MAP_STORAGE else uid.UID(known).name


def _names(classes: Iterable[str]) -> str:
    return ", ".join(_name(each).removesuffix(" Storage") for each in classes)


def _uids(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    return _table(("Name", "UID", heading), ((_name(key), key, note) for key, note in rows))


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
