"""The addresses of other DICOM nodes."""

import re
from dataclasses import dataclass
from typing import Self

AE_TITLE = r"[ -\[\]-~]{1,16}"  # printable ASCII without the backslash


@dataclass(frozen=True)
class Peer:
    """A node that we call (`AET@HOST:PORT`), or that may call us (`AET@HOST`)."""

    ae_title: str
    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(rf"({AE_TITLE})@(\[[\w:.]+\]|[\w.-]+)(?::(\d+))?", text)
        if not match or not match[1].strip() or not 0 < int(match[3] or 1) < 2**16:
            raise ValueError(f"{text!r} is not an address such as PACS@127.0.0.1:104")
        return cls(match[1].strip(), match[2].strip("[]"), int(match[3]) if match[3] else None)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.ae_title}@{host}" + (f":{self.port}" if self.port else "")


@dataclass(frozen=True)
class Caller:
    """Who is at the other end of a connection. Over DIMSE, `name` is the calling AE title."""

    name: str
    host: str
