"""A node with 100 cases stored beside one with 100,000: python -m benchmarks.node DATA.

Each stored case has a record, a delivered report, ten instances and their audit entries, as rows
without files. The last line is the time from a real CT's outline to its report in an archive.
"""

import argparse
import json
import os
import tempfile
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

from benchmarks.doors import dcmtk
from benchmarks.ingest import node, receive_s, started, write_series
from benchmarks.timing import ECORAD, output, seconds
from ecorad_node.demo.run import HOST, free_port
from ecorad_node.store import schema
from ecorad_node.store.folder import open_folder

SIZES = (100, 100_000)
ROUNDS = 5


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


def to_report_s(data: Path, folder: Path, scratch: Path) -> float:
    archive, port = scratch / "archive", free_port()
    archive.mkdir()
    output(*ECORAD, "clinical", "import", data / "ct/clinical.csv", "--data", folder)
    with (
        started([dcmtk("storescp"), "+xa", "-od", archive, port], port),
        node(folder, ECORAD_QUIET_S="3", ECORAD_SEND_TO=f'["A@{HOST}:{port}"]') as ours,
    ):
        files = [*sorted(data.glob("ct/colon/ct/*")), data / "ct/colon/seg.dcm"]
        output(dcmtk("storescu"), "-R", "-aec", ours.title, HOST, ours.port, *files)
        sent = time.perf_counter()
        while not any(archive.glob("SR*")) and time.perf_counter() - sent < 120:
            time.sleep(0.02)
        return time.perf_counter() - sent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    os.environ["TCP_NODELAY"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(size)) for size in SIZES]
        for folder, size in zip(folders, SIZES, strict=True):
            fill(folder, size)
        with ExitStack() as stack:
            few, many = (_jobs(data, folder, stack) for folder in folders)
            for name in few:
                turns = [(few[name](), many[name]()) for _ in range(ROUNDS)]
                a, b = map(median, zip(*turns, strict=True))
                print(f"{name}: {1000 * a:.0f} ms and {1000 * b:.0f} ms, ratio {b / a:.2f}")
        print(f"To the report, with 100,000: {to_report_s(data, folders[1], Path(scratch)):.1f} s")


if __name__ == "__main__":
    main()
