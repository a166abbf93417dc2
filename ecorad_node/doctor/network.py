"""Checks the node's ports and certificate, and calls each peer that the settings name."""

import errno
import socket
import ssl
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import cast

from pydicom import uid

from dicom_io.errors import DicomError
from dicom_io.network import syntaxes
from dicom_io.network.archive import SendError
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.tls import Credentials
from ecorad_node.doctor.findings import Finding, attempt, exposed, ok, problem, warning
from ecorad_node.service.peers import connect
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import Output, Remote, is_loopback

RENEW_DAYS = 30
UNSUITABLE_PURPOSE = 26  # OpenSSL's X509_V_ERR_INVALID_PURPOSE


def check_ports(settings: Settings, idle: bool) -> Iterator[Finding]:
    """`idle` says that the node is known not to be running."""
    for check, host, port, names in (
        ("DICOM port", settings.host, settings.port, "`host` or `port`"),
        (
            "HTTP port",
            settings.console_host,
            settings.console_port,
            "`console_host` or `console_port`",
        ),
    ):
        try:
            with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((host, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE and not idle:
                yield ok(check, f"{host}:{port} is in use, which is right if the node is running.")
            else:
                yield problem(check, f"{host}:{port}: {error.strerror}", f"Change {names}.")
        else:
            yield ok(check, f"{host}:{port} is free.")
    if not (is_loopback(settings.host) or settings.dicom_tls):
        yield warning("DICOM port", "Images cross the network unencrypted.", "Set `dicom_tls`.")
    for peer in settings.allowed_peers:
        try:
            socket.getaddrinfo(peer.host, None)
        except (OSError, UnicodeError):
            yield problem(
                "allowed peers", f"{peer.host} has no address", "Correct the host's name."
            )


def check_certificates(settings: Settings) -> Iterator[Finding]:
    credentials = settings.tls.credentials
    if credentials == Credentials():
        return
    if secret := credentials.key or credentials.certificate:
        yield from exposed(secret)
    renew = "Renew it, and restart the node."
    try:
        credentials.client_context()
        days = _days_left(credentials) if credentials.certificate else None
    except DicomError as error:
        yield problem("certificates", error, "Correct the paths under [tls]. Each is a PEM file.")
    except ssl.SSLError as error:
        serves = settings.dicom_tls or settings.console_tls
        if getattr(error, "verify_code", None) == UNSUITABLE_PURPOSE and not serves:
            yield ok("certificates", "It is for a client only, and its dates are not checked.")
        else:
            cause = getattr(error, "verify_message", error.reason)
            yield problem("certificates", f"{credentials.certificate}: {cause}", renew)
    else:
        detail = "They load." if days is None else f"The node's own expires in {days:.0f} days."
        soon = days is not None and days < RENEW_DAYS
        yield warning("certificates", detail, renew) if soon else ok("certificates", detail)


def _days_left(credentials: Credentials) -> float:
    """`ssl` shows a certificate only to a peer, so the node shakes hands with itself in memory."""
    trusting = Credentials(authorities=credentials.certificate).client_context()
    trusting.check_hostname = False
    trusting.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trusting.wrap_bio(down, up)
    server = credentials.server_context(client_certificates=False).wrap_bio(up, down, True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    ends = str((client.getpeercert() or {})["notAfter"])
    return (ssl.cert_time_to_seconds(ends) - time.time()) / 86400


def check_peers(settings: Settings) -> Iterator[Finding]:
    if not settings.destinations:
        yield warning("peers", "No destination is set, so reports would wait.", "Set `send_to`.")
    peers = settings.destinations | settings.sources
    for name, remote in peers.items():
        if remote.authorization and remote.authorization.file:
            yield from exposed(remote.authorization.file)
        if remote.is_unencrypted:
            detail = f"What passes between the node and {name} crosses the network unencrypted."
            yield warning("peers", detail, "Set its `tls`, or use an https URL.")
    with ThreadPoolExecutor(8) as pool:  # a silent peer takes seconds to give up on
        yield from pool.map(partial(_check_peer, settings), peers, peers.values())


def _check_peer(settings: Settings, name: str, remote: Remote) -> Finding:
    def echo() -> str:
        connect(remote, settings).echo()
        return "It is there." if remote.folder else "It answers."

    if remote.dicom:
        fix = f"Check its address, AE title and `tls`, and that it accepts {settings.ae_title}."
    elif remote.folder:
        fix = "Make the folder, or mount its share."
    else:
        fix = (
            "Check its URL and `authorization`, and that [tls] authorities covers its certificate."
        )
    answered = attempt(f"peer {name}", echo, fix)
    if answered.fix or not remote.dicom:
        return answered
    return next(_unoffered(settings, name), answered)


def _unoffered(settings: Settings, name: str) -> Iterator[Finding]:
    """A report that the archive cannot take would hold up every later one of its case."""
    remote, enhanced = settings.remote(name), settings.report_class == "enhanced"
    archive = cast(DimseArchive, connect(remote, settings))
    routes = (settings.route(rule) for rule in (None, *settings.rules))
    sent = {output for route in routes for peer, output in route if peer == name}
    fetched, moving = name in settings.fetch_from, remote.retrieve_by == "move"
    pictures = {Output.SUMMARY, Output.SUBREGIONS}
    for needed, sop_class, fix in (
        (
            Output.SR in sent,
            uid.EnhancedSRStorage if enhanced else uid.Comprehensive3DSRStorage,
            "Try the other `report_class`, or leave sr out of `send_to`.",
        ),
        (Output.PDF in sent, uid.EncapsulatedPDFStorage, "Leave pdf out of `send_to`."),
        (pictures & sent, uid.SecondaryCaptureImageStorage, "Leave the pictures out of `send_to`."),
        (Output.OUTLINE in sent, uid.SegmentationStorage, "Leave outline out of `send_to`."),
        (sent and remote.commit, syntaxes.COMMITMENT, "Switch `commit` off."),
        (fetched, syntaxes.FIND, "Allow the node to query, or take it out of `fetch_from`."),
        (fetched, syntaxes.MOVE if moving else syntaxes.GET, "Try the other `retrieve_by`."),
    ):
        try:
            if needed:
                archive.propose(sop_class)
        except SendError as error:
            yield problem(f"peer {name}", error, fix)
