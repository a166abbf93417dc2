"""An archive that is reached by C-STORE, C-FIND, C-GET or C-MOVE, and storage commitment."""

import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pydicom import Dataset, dcmread, uid
from pydicom.pixels.utils import get_expected_length
from pynetdicom import build_context, build_role
from pynetdicom.dimse_primitives import C_STORE, N_EVENT_REPORT
from pynetdicom.status import STATUS_PENDING, STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_io import limits
from dicom_io.attributes import dataset_of, text
from dicom_io.errors import DicomError
from dicom_io.instances import ROLES, Instance
from dicom_io.network import messages, syntaxes
from dicom_io.network.archive import (
    DUPLICATE,
    SERIES_KEYS,
    STUDY_KEYS,
    Commitment,
    Match,
    NotStoredError,
    Retrieval,
    SendError,
    Series,
    blaming,
    check_matches,
    find_series,
    identify,
    match_of,
    preparing,
)
from dicom_io.network.link import Link
from dicom_io.network.messages import Assembler, Message
from dicom_io.network.peers import Peer
from dicom_io.pixels import PLUGINS

Proposal = tuple[str, Sequence[uid.UID]]
REQUEST_COMMITMENT = 1

# An archive picks one syntax in each context, so each has its own and nothing need be recoded.
RETRIEVED: list[Proposal] = [
    *((sop_class, [x]) for sop_class in ROLES for x in syntaxes.LOSSLESS + syntaxes.LOSSY),
    *((sop_class, syntaxes.PLAIN) for sop_class in syntaxes.COMPANIONS),
]


@dataclass(frozen=True)
class DimseArchive:
    """We call as `ae_title`. With "move", images go to whichever listener has that title."""

    peer: Peer
    ae_title: str
    tls: ssl.SSLContext | None = None
    retrieve_by: Literal["get", "move"] = "get"
    most_bytes: int = limits.INSTANCE_BYTES

    def __str__(self) -> str:
        return str(self.peer)

    def echo(self) -> None:
        with self._link([(syntaxes.VERIFICATION, syntaxes.PLAIN)]) as link:
            self._check(link.send_c_echo())

    def propose(self, sop_class: str) -> None:
        """Raises NotStoredError unless the archive offers this class. Nothing is sent."""
        with self._link([(sop_class, syntaxes.PLAIN)], unaccepted=NotStoredError):
            pass

    def store(self, path: Path) -> None:
        header = identify(path)
        own = header.file_meta.TransferSyntaxUID
        proposals: list[Proposal] = [(header.SOPClassUID, [own])]
        if _can_be_recoded(path, header):
            proposals.append((header.SOPClassUID, [x for x in syntaxes.PLAIN if x != own]))
        with self._link(proposals, unaccepted=NotStoredError) as link:
            context = link.accepted_contexts[0]
            if context.transfer_syntax[0] == own:
                status = link.send_file(path, header, context.context_id or 0)
            else:
                status = link.send_c_store(_uncompressed(path)).get("Status")
        if status is None:
            raise SendError(f"{self} gave no valid answer")
        if status != DUPLICATE and code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
            raise NotStoredError(f"{self} answered with status 0x{status:04X}")

    def find(self, patient_id: str) -> list[Series]:
        with self._link([(syntaxes.FIND, syntaxes.PLAIN)]) as link:
            query = partial(self._query, link)
            return find_series(
                patient_id,
                lambda pattern: query("STUDY", STUDY_KEYS, PatientID=pattern),
                lambda study_uid: query("SERIES", SERIES_KEYS, StudyInstanceUID=study_uid),
            )

    def retrieve(self, series: Series, incoming: Path, keep: Callable[[Instance], None]) -> None:
        retrieval = Retrieval(series, keep)
        wanted = dataset_of(
            QueryRetrieveLevel="SERIES",
            StudyInstanceUID=series.study_uid,
            SeriesInstanceUID=series.series_uid,
        )
        moving = self.retrieve_by == "move"
        service = (syntaxes.MOVE if moving else syntaxes.GET, syntaxes.PLAIN)
        assembler = Assembler(incoming, self.most_bytes)
        with self._link([service], () if moving else RETRIEVED, assembler) as link:
            link.dimse_timeout = limits.RETRIEVE_S  # it may have to come from tape
            if moving:
                responses = link.send_c_move(wanted, self.ae_title, syntaxes.MOVE)
            else:
                link.serve = partial(_receive, link, retrieval)
                responses = link.send_c_get(wanted, syntaxes.GET)
            for status, _ in responses:
                last = status
        retrieval.check(self, None)  # our own cause says more than the status that it led to
        self._check(last)
        if last.get("NumberOfFailedSuboperations"):
            raise SendError(f"{self} failed to send some of the series")
        moved = last.get("NumberOfCompletedSuboperations")
        retrieval.check(self, moved if moving else len(retrieval.uids))

    def ask_commitment(self, transaction_uid: str, paths: Sequence[Path]) -> Commitment | None:
        """None if the archive has taken the request, and will call the listener to answer it."""
        references = [
            dataset_of(
                ReferencedSOPClassUID=x.SOPClassUID, ReferencedSOPInstanceUID=x.SOPInstanceUID
            )
            for x in map(identify, paths)
        ]
        request = dataset_of(TransactionUID=transaction_uid, ReferencedSOPSequence=references)
        answers: list[Commitment] = []
        with self._link([(syntaxes.COMMITMENT, syntaxes.PLAIN)]) as link:
            link.serve = partial(_note_commitment, link, transaction_uid, answers)
            status, _ = link.send_n_action(
                request, REQUEST_COMMITMENT, syntaxes.COMMITMENT, syntaxes.COMMITMENT_INSTANCE
            )
            self._check(status)
            with suppress(OSError):  # the request stands, however this association ends
                if not answers and (message := link.next_message(limits.COMMITMENT_S)):
                    link.serve(message)
        return answers[0] if answers else None

    def _query(self, link: Link, level: str, keys: Sequence[str], **match: str) -> list[Match]:
        query = dataset_of(QueryRetrieveLevel=level, **(dict.fromkeys(keys, "") | match))
        if not "".join(match.values()).isascii():
            query.SpecificCharacterSet = "ISO_IR 192"
        found = []
        for status, identifier in link.send_c_find(query, syntaxes.FIND):
            if code_to_category(status.get("Status", 0)) != STATUS_PENDING:
                self._check(status)
            elif identifier is None:
                raise DicomError("a match cannot be read")
            else:
                found.append(match_of(partial(text, identifier)))
                check_matches(len(found))
        return found

    def _check(self, response: Dataset) -> None:
        if "Status" not in response:
            raise SendError(f"{self} gave no valid answer")
        if response.Status != messages.SUCCESS:
            raise SendError(f"{self} answered with status 0x{response.Status:04X}")

    @contextmanager
    def _link(
        self,
        proposals: Sequence[Proposal],
        received: Sequence[Proposal] = (),
        assembler: Assembler | None = None,
        unaccepted: type[SendError] = SendError,
    ) -> Iterator[Link]:
        """An association in which any fault becomes a SendError."""
        contexts = [build_context(sop_class, list(x)) for sop_class, x in (*proposals, *received)]
        for index, context in enumerate(contexts):
            context.context_id = 2 * index + 1
        service = uid.UID(proposals[0][0])
        with (
            self._connection() as connection,
            blaming(self),
            Link(connection, self.ae_title, "requestor", assembler or Assembler()) as link,
        ):
            link.acceptor.ae_title = self.peer.ae_title
            link.requestor.requested_contexts = contexts
            for sop_class in dict(received):
                link.requestor.add_negotiation_item(build_role(sop_class, scp_role=True))
            link.acse.negotiate_association()
            if link.is_rejected:
                reason = link.acceptor.primitive and link.acceptor.primitive.reason_str
                raise SendError(f"{self} rejects the association ({reason}); check both AE titles")
            if not link.is_established and not link.rejected_contexts:
                raise SendError(f"{self} aborted the association")
            if all(context.abstract_syntax != service for context in link.accepted_contexts):
                raise unaccepted(f"{self} does not accept {service.name}")
            yield link
            with suppress(OSError, DicomError):  # what it has confirmed still holds
                link.release()

    @contextmanager
    def _connection(self) -> Iterator[socket.socket]:
        address = (self.peer.host, self.peer.port or 104)
        with ExitStack() as stack:
            try:
                connection = stack.enter_context(
                    socket.create_connection(address, limits.CONNECT_S)
                )
                if self.tls:
                    secured = self.tls.wrap_socket(connection, server_hostname=self.peer.host)
                    connection = stack.enter_context(secured)
            except (OSError, UnicodeError) as error:
                raise SendError(f"{self} cannot be reached ({error})") from error
            yield connection


def _can_be_recoded(path: Path, header: Dataset) -> bool:
    """That is done in memory, so a slide goes as it is or not at all."""
    with preparing(path):
        syntax = header.file_meta.TransferSyntaxUID
        size = get_expected_length(header) if syntax in PLUGINS else path.stat().st_size
    readable = syntax in (*syntaxes.PLAIN, uid.DeflatedExplicitVRLittleEndian, *PLUGINS)
    return readable and size <= limits.RECODED_BYTES


def _uncompressed(path: Path) -> Dataset:
    with preparing(path):
        dataset = dcmread(path)
        if (syntax := dataset.file_meta.TransferSyntaxUID) in PLUGINS:
            dataset.decompress(decoding_plugin=PLUGINS[syntax], generate_instance_uid=False)
    return dataset


def _receive(link: Link, retrieval: Retrieval, message: Message) -> None:
    if not isinstance(message.primitive, C_STORE):
        raise DicomError("it sent something other than an instance")
    taken = retrieval.take(message.instance)
    link.answer(message, messages.SUCCESS if taken else messages.CANNOT_UNDERSTAND)


def _note_commitment(link: Link, asked: str, answers: list[Commitment], message: Message) -> None:
    if not isinstance(message.primitive, N_EVENT_REPORT):
        raise DicomError("it sent something other than a commitment report")
    commitment = Commitment.of(message.event())
    ours = commitment.transaction_uid == asked
    if ours:
        answers.append(commitment)
    # A report on an earlier request is turned down, so that the archive brings it to the listener.
    link.answer(message, messages.SUCCESS if ours else messages.PROCESSING_FAILURE)
