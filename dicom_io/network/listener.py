"""Receives instances to disk, and answers success only once they are kept."""

import logging
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.dimse_primitives import C_ECHO, C_STORE, N_EVENT_REPORT
from pynetdicom.pdu_primitives import A_ASSOCIATE
from pynetdicom.presentation import PresentationContext

from dicom_io import limits
from dicom_io.errors import DicomError, NotWantedError, describe, plain_cause, reading
from dicom_io.instances import Instance
from dicom_io.network import messages, syntaxes
from dicom_io.network.archive import Commitment
from dicom_io.network.arrival import NAME
from dicom_io.network.connections import Server
from dicom_io.network.link import Link
from dicom_io.network.messages import Assembler, Message
from dicom_io.network.peers import Caller, Peer

log = logging.getLogger(__name__)

# The result, source and reason of each A-ASSOCIATE-RJ, by its cause.
REJECTIONS = {
    (STRANGER := "it is not an allowed peer"): (1, 1, 3),
    (WRONG_TITLE := "it called another AE title"): (1, 1, 7),
    (BUSY := "there are too many associations"): (2, 3, 2),
}


def listen(
    address: tuple[str, int],
    ae_title: str,
    allowed: Sequence[Peer],
    incoming: Path,
    keep: Callable[[Instance, Caller], None],
    *,
    tls: ssl.SSLContext | None = None,
    most_bytes: int = limits.INSTANCE_BYTES,
    most_associations: int = limits.ASSOCIATIONS,
    committed: Callable[[Commitment, Caller], None] | None = None,
    refused: Callable[[Caller, str], None] | None = None,
) -> AbstractContextManager[None]:
    """Serve until the `with` block ends. With no `allowed` peers, any caller is accepted.

    `keep` must move or link the instance's file out of `incoming` and sync it. It refuses an
    instance by raising DicomError. `committed` gets the archives' storage commitment reports, and
    `refused` the cause of each rejected association and refused instance. All three are called
    from many threads at once.
    """
    listener = _Listener(ae_title, allowed, incoming, most_bytes, keep, committed, refused)
    return Server(address, tls, most_associations, listener.converse).running()


@dataclass(frozen=True)
class _Listener:
    ae_title: str
    allowed: Sequence[Peer]
    incoming: Path
    most_bytes: int
    keep: Callable[[Instance, Caller], None]
    committed: Callable[[Commitment, Caller], None] | None
    refused: Callable[[Caller, str], None] | None

    def converse(self, server: Server, connection: socket.socket, host: str) -> None:
        caller = Caller("", host)
        try:
            if isinstance(connection, ssl.SSLSocket):
                connection.settimeout(limits.CONNECT_S)
                connection.do_handshake()
            assembler = Assembler(self.incoming, self.most_bytes)
            with Link(connection, self.ae_title, "acceptor", assembler) as link:
                request = link.await_request()
                caller = Caller(request.calling_ae_title.strip(), host)
                cause = self._objection(request, caller)
                if cause or not server.admit(connection):
                    self._refuse(caller, "an association", cause or BUSY)
                    link.acse.send_reject(*REJECTIONS[cause or BUSY])
                    return
                with reading("a request for an association"):
                    link.acceptor.supported_contexts = list(self._contexts(request))
                    link.acse.negotiate_association()
                while message := link.next_message(limits.IDLE_S):
                    status, cause = self._serve(message, caller)
                    assembler.discard()
                    link.answer(message, status, cause)
        except DicomError as error:
            self._refuse(caller, "an association", plain_cause(error))
        except OSError as error:
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                self._refuse(caller, "an association", f"TLS failed: {error.reason}")
            elif caller.name:  # otherwise it is a port probe
                log.info("%r at %s broke off: %s.", caller.name, host, plain_cause(error))
        except Exception as error:  # noqa: BLE001 (socketserver would print the error's text)
            _log_fault(error)

    def _objection(self, request: A_ASSOCIATE, caller: Caller) -> str:
        hosts = (peer.host for peer in self.allowed if peer.ae_title == caller.name)
        if self.allowed and not any(caller.host in _addresses(host) for host in hosts):
            return STRANGER
        return "" if request.called_ae_title.strip() == self.ae_title.strip() else WRONG_TITLE

    def _contexts(self, request: A_ASSOCIATE) -> Iterator[PresentationContext]:
        """Of all that we support, the little that this caller proposes."""
        proposed: dict[UID, set[UID]] = {}
        for context in request.presentation_context_definition_list:
            if context.abstract_syntax:
                proposed.setdefault(context.abstract_syntax, set()).update(context.transfer_syntax)
        for sop_class, offered in proposed.items():
            if sop_class == syntaxes.COMMITMENT and self.committed:
                context = build_context(sop_class, list(syntaxes.PLAIN))
                context.scu_role = context.scp_role = True  # the archive calls us, as provider
                yield context
            elif sop_class == syntaxes.VERIFICATION or syntaxes.is_storage(sop_class):
                yield syntaxes.supported(sop_class, frozenset(offered & syntaxes.ACCEPTED.keys()))

    def _serve(self, message: Message, caller: Caller) -> tuple[int, str]:
        """The one place where a fault becomes a status."""
        sop_class = message.context.abstract_syntax
        service = {syntaxes.VERIFICATION: C_ECHO, syntaxes.COMMITMENT: N_EVENT_REPORT}
        expected = service.get(sop_class or UID(""), C_STORE)
        if message.is_response or not isinstance(message.primitive, expected):
            raise DicomError("it asked for a service that is not offered")
        try:
            if expected is C_STORE:
                self.keep(message.instance(), caller)
            elif expected is N_EVENT_REPORT and self.committed:
                with reading(NAME):
                    commitment = Commitment.of(message.event())
                self.committed(commitment, caller)
        except NotWantedError as error:
            status, cause = messages.NOT_AUTHORIZED, plain_cause(error, NAME)
        except DicomError as error:
            status, cause = messages.CANNOT_UNDERSTAND, plain_cause(error, NAME)
        except OSError as error:
            status, cause = messages.OUT_OF_RESOURCES, plain_cause(error)
        except Exception as error:  # noqa: BLE001 (the sender must hear that it has to try again)
            _log_fault(error)
            status, cause = messages.OUT_OF_RESOURCES, "the receiver has a fault"
        else:
            return messages.SUCCESS, ""
        if expected is not C_STORE:
            self._refuse(caller, "a commitment report", cause)
            return messages.PROCESSING_FAILURE, cause
        self._refuse(caller, "an instance", cause)
        return status, cause

    def _refuse(self, caller: Caller, what: str, cause: str) -> None:
        log.warning("Refused %s from %r at %s: %s.", what, caller.name, caller.host, cause)
        try:
            if self.refused:
                self.refused(caller, cause)
        except Exception as error:  # noqa: BLE001 (on a full disk, the status must still go out)
            _log_fault(error)


def _addresses(host: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {str(info[4][0]) for info in socket.getaddrinfo(host, None)}
    return set()


def _log_fault(error: Exception) -> None:
    log.error("The listener failed with %s.", describe(error, 4))
