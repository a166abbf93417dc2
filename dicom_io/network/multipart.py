"""Splits a multipart/related body into files, a chunk at a time."""

from pathlib import Path
from typing import Self

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from dicom_io import limits
from dicom_io.errors import DicomError, TooLargeError
from dicom_io.instances import Instance
from dicom_io.network.arrival import Arrival


class Parts:
    """Writes each part, of at most `most_bytes`, to a file of its own in `incoming`.

    Files that have not been moved away by the end of the `with` block are removed. A bad body
    raises DicomError (TooLargeError if it is past a limit), and a full disk OSError.
    """

    def __init__(self, content_type: str, incoming: Path, most_bytes: int) -> None:
        self._incoming, self._most_bytes = incoming, most_bytes
        self._arrivals: dict[Path, Arrival] = {}
        self._completed: list[Path] = []
        self._ended = False
        kind, options = parse_options_header(content_type.encode("ascii", "replace"))
        boundary = options.get(b"boundary")
        if kind.strip() != b"multipart/related" or not boundary:
            raise DicomError("The body is not multipart/related with a boundary.")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_part_begin": self._begin_part,
                    "on_part_data": self._write,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
        except FormParserError:
            raise DicomError("The body's boundary is not valid.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for arrival in self._arrivals.values():
            arrival.discard()

    def feed(self, chunk: bytes) -> list[Path]:
        """Return the parts that this chunk completes."""
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise DicomError("The body is not well-formed multipart.") from None
        completed, self._completed = self._completed, []
        return completed

    def read(self, part: Path) -> Instance:
        """Identify a completed part, with the digest that was taken as it came."""
        return self._arrivals[part].read()

    def finish(self) -> None:
        if not self._ended:
            raise DicomError("The body was cut short.")

    def _begin_part(self) -> None:
        if len(self._arrivals) >= limits.PARTS:
            raise TooLargeError(f"The body has more than {limits.PARTS} parts.")
        self._current = Arrival(self._incoming, self._most_bytes)
        self._arrivals[self._current.path] = self._current

    def _write(self, data: bytes, start: int, end: int) -> None:
        self._current.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        self._current.close()
        self._completed.append(self._current.path)

    def _end(self) -> None:
        self._ended = True
