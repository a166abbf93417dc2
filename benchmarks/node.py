"""A node with 100 cases stored beside one with 100,000.

Each stored case has a record, a delivered report, ten instances and their audit entries, as rows
without files. The last figure is the time from a real CT's outline to its report in an archive.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import httpx
from sqlalchemy import Table

from benchmarks.doors import node_with_archive, send, until_reports_s
from benchmarks.figures import Figure
from benchmarks.ingest import node, receive_s, write_series
from benchmarks.timing import ECORAD, output, seconds
from ecorad_node.demo.run import HOST
from ecorad_node.store import schema
from ecorad_node.store.folder import open_folder

SIZES = (100, 100_000)
ROUNDS = 3


def _rows(number: int, now: float) -> Iterator[tuple[Table, dict[str, Any]]]:
    patient = {"patient_id": f"P{number}", "issuer": ""}
    times = {"received_at": now, "closed_at": now if number % 50 else None}
    yield schema.cases, {"id": number, "state": "reported", **patient, **times}
    record = {"content": json.dumps(patient), "imported_at": now, "has_case": True}
    yield schema.records, patient | record
    names = {"uid": f"2.25.{number}", "sha256": os.urandom(32).hex(), "fingerprint": ""}
    report = {"id": number, "case_id": number, "result": {"size": "x" * 4000}, "created_at": now}
    yield schema.reports, report | names
    way = {"destination": "PACS@127.0.0.1:104", "output": "sr"}
    yield schema.deliveries, {"report_id": number, "delivered_at": now, **way}
    for _ in range(10):
        digest = os.urandom(32).hex()
        names = {"uid": f"2.25.{int(digest[:30], 16)}", "sha256": digest, "file": digest}
        kind = {"role": "ct", "standing": "current", "series_uid": f"2.25.0{number}"}
        yield (
            schema.instances,
            {"case_id": number, "patient": {}, "received_at": now} | names | kind,
        )
    yield (
        schema.audit,
        {"at": now, "actor": "PACS", "action": "sent", "case_id": number, "detail": ""},
    )


def fill(data: Path, cases: int) -> None:
    with open_folder(data, create=True) as folder, folder.transaction() as db:
        for start in range(1, cases + 1, 100):
            rows = [x for number in range(start, start + 100) for x in _rows(number, time.time())]
            for table in dict.fromkeys(table for table, _ in rows):
                db.execute(table.insert(), [row for each, row in rows if each is table])


def _jobs(data: Path, folder: Path, stack: ExitStack) -> dict[str, Callable[[], float]]:
    token = output(*ECORAD, "token", "add", "bench", "--role", "viewer", "--data", folder).strip()
    receiver = stack.enter_context(node(folder))
    headers, turns = {"Authorization": f"Bearer {token}"}, count()
    url = f"http://{HOST}:{receiver.http_port}/api/v1"
    client = stack.enter_context(httpx.Client(base_url=url, headers=headers, trust_env=False))

    def receive() -> float:
        sent = folder.with_name(f"{folder.name}-sent-{next(turns)}")
        return receive_s(receiver, [write_series(data, sent, 200)])

    def get(path: str) -> float:
        return seconds(lambda: client.get(path).raise_for_status())

    listing = partial(output, *ECORAD, "cases", "--data", folder, "--json")
    return {
        "Receive 200 slices": receive,
        "ecorad cases": partial(seconds, listing, 1),
        "HTTP, a page of cases": partial(get, "/cases"),
        "HTTP, a page of reported cases": partial(get, "/cases?state=reported"),
        "HTTP, one patient": partial(get, "/cases?patient_id=P50"),
    }


def measure(data: Path, scratch: Path) -> Iterator[Figure]:
    os.environ["TCP_NODELAY"] = "1"
    folders = [scratch / str(size) for size in SIZES]
    for folder, size in zip(folders, SIZES, strict=True):
        fill(folder, size)
    with ExitStack() as stack:
        few, many = (_jobs(data, folder, stack) for folder in folders)
        for name in few:
            turns = [(few[name](), many[name]()) for _ in range(ROUNDS)]
            a, b = map(median, zip(*turns, strict=True))
            yield Figure(f"{name}, {SIZES[0]:,} stored", 1000 * a, "ms")
            yield Figure(f"{name}, {SIZES[1]:,} stored", b / a, "times as long", most=2)
    output(*ECORAD, "clinical", "import", data / "ct/clinical.csv", "--data", folders[1])
    with node_with_archive(folders[1], scratch / "archive") as ours:
        send(ours, data / "ct/colon")
        taken = until_reports_s(scratch / "archive", 1)
    yield Figure(f"A CT's last file to its report, {SIZES[1]:,} stored", taken, "s", most=10)
