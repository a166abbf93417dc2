"""The console with 100,000 cases stored: python -m benchmarks.console [--slide DATA].

The cases are those of benchmarks.node, with names. One in 100 lacks its stage, one in 250 a review,
and the newest 2,000 hold the synthetic patient's result. `--slide` then uploads 5 GB, and needs
twice that on the disk. `--review DATA` times the review page instead, on the public colon CT.
"""

import argparse
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

import httpx
from pydicom import dcmread, uid
from sqlalchemy import Text, cast

from benchmarks.figures import Figure
from benchmarks.ingest import peak_mb, started, write_slide
from benchmarks.node import fill
from benchmarks.timing import ECORAD, seconds
from dicom_io.instances import find_instances
from ecorad_node.case import Case
from ecorad_node.clinical import read_clinical
from ecorad_node.demo.run import HOST, free_port, write_patient
from ecorad_node.models import Scoring
from ecorad_node.pipeline import assess
from ecorad_node.settings import load_settings
from ecorad_node.store import spool, trash
from ecorad_node.store.folder import open_folder
from ecorad_node.store.schema import cases, reports

CASES, WITH_RESULT = 100_000, 2000
LONG_SERIES = 800
LINE, LINE_MM = [185.5, 178.5, 163.5, 232.5], -261.5  # across the colon's tumour, and its height
PAGES = {
    "The work list": "/",
    "Its oldest page": "/?before=51",
    "Cases that need a stage": "/?show=needs-stage",
    "Cases that need a review": "/?show=needs-review",
    "Held cases, of which there are none": "/?show=held",
    "Destinations": "/destinations",
    "The model card with drift": "/model",
}
SEARCHES = {"one name": "given50 family", "one id": "p4321", "all": "family", "nobody": "absent"}


def _prepare(data: Path, patient: Path) -> None:
    fill(data, CASES)
    images = list(find_instances(write_patient(patient)[:-1]))
    (record,) = read_clinical(patient / "clinical.csv")
    result = assess(Case(images, record, final=True), Scoring(load_settings())).result
    assert result
    whole = json.loads(result.to_json())
    brief = {name: whole[name] for name in ("patient", "prediction")} | {"size": "x" * 3000}
    with open_folder(data) as folder, folder.transaction() as db:
        db.execute(cases.update().values(names=" family given" + cast(cases.c.id, Text)))
        for every, needs in {100: "stage", 250: "review", 500: "review stage"}.items():
            db.execute(cases.update().where(cases.c.id % every == 0).values(needs=needs))
        db.execute(reports.update().values(result=brief))
        db.execute(reports.update().where(reports.c.id > CASES - WITH_RESULT).values(result=whole))


def _log_in(client: httpx.Client, data: Path) -> str:
    """Returns the session's CSRF token."""

    def token(path: str) -> str:
        return str(re.findall(r'data-csrf="(\w+)"', client.get(path).text)[0])

    password = (data / "admin-password").read_text().strip()
    client.post("/login", data={"name": "admin", "password": password, "csrf": token("/login")})
    return token("/")


@contextmanager
def _console(data: Path) -> Iterator[tuple[httpx.Client, str, int]]:
    """A client that is logged in at a node, its CSRF token, and the node's process."""
    port = free_port()
    options = ["--data", data, "--port", free_port(), "--console-port", port]
    with (
        started(
            [*ECORAD, "serve", *options, "--send-to", f"PACS@{HOST}:{free_port()}"], port
        ) as pid,
        httpx.Client(base_url=f"http://{HOST}:{port}/console", trust_env=False, timeout=600) as web,
    ):
        yield web, _log_in(web, data), pid
        print(f"The receiving process's peak: {peak_mb(pid):.0f} MB")


def _cpu_s(pid: int) -> float:
    """Of a process and all that it has started, on Linux."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(x) for each in lists for x in each.read_text().split()]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(_cpu_s, children))


def _time(name: str, request: Callable[[], httpx.Response], pid: int, runs: int) -> float:
    before = _cpu_s(pid)
    median_s = seconds(lambda: request().raise_for_status(), runs)
    mean_s = (_cpu_s(pid) - before) / runs
    print(f"{name}: {1000 * median_s:.0f} ms, {1000 * mean_s:.0f} ms of CPU", flush=True)
    return median_s


def time_pages(data: Path, public: Path | None) -> dict[str, float]:
    taken_s = {}
    with _console(data) as (web, csrf, pid):
        requests = {name: partial(web.get, path) for name, path in PAGES.items()}
        for name, text in SEARCHES.items():
            form = {"search": text, "csrf": csrf}
            requests[f"A search that finds {name}"] = partial(web.post, "/", data=form)
        for name, request in requests.items():
            request()
            taken_s[name] = _time(name, request, pid, 9)
        if public:
            write_slide(public, slide := data.with_name("slide.dcm"))
            with slide.open("rb") as file:
                answer = web.post("/upload/image", content=file, headers={"X-CSRF-Token": csrf})
            print(f"5 GB uploaded in {answer.raise_for_status().elapsed.total_seconds():.0f} s")
    return taken_s


def measure(_: Path, scratch: Path) -> Iterator[Figure]:
    _prepare(scratch / "node", scratch / "patient")
    taken_s = time_pages(scratch / "node", None)
    slowest_s = max(taken_s[x] for x in taken_s if PAGES.get(x, "/").partition("?")[0] == "/")
    yield Figure("The work list's slowest view or search", 1000 * slowest_s, "ms", most=200)


def _enter(data: Path, contents: Iterable[bytes]) -> None:
    """No job looks at the case within the run."""
    with open_folder(data) as folder:
        files = [folder.file(trash.store(folder, each)) for each in contents]
        arrivals = [spool.Arrival(each, "PACS", time.time()) for each in find_instances(files)]
        with folder.transaction() as db:
            spool.enter(db, arrivals, quiet_s=3600)


def _above(files: list[Path], count: int) -> Iterator[bytes]:
    """Copies of the top slice, which lengthen its series."""
    image = max(map(dcmread, files), key=lambda each: each.ImagePositionPatient[2])
    for _ in range(count):
        image.ImagePositionPatient[2] += image.SliceThickness
        image.SOPInstanceUID = uid.generate_uid()
        image.save_as(file := BytesIO())
        yield file.getvalue()


def time_review(data: Path, colon: Path) -> None:
    files, path = sorted(colon.glob("ct/*")), "/cases/1/review"
    outlined = map(Path.read_bytes, [*files, colon / "seg.dcm"])
    with _console(data) as (web, csrf, pid):
        post = partial(web.post, headers={"X-CSRF-Token": csrf})
        for contents in (outlined, _above(files, LONG_SERIES - len(files))):
            _enter(data, contents)
            opened = web.get(f"{path}/opening").json()
            ct = opened["ct"]
            seen = {"series": opened["series"], "ct": ct["fingerprint"]}
            line = seen | {"index": ct["heights"].index(LINE_MM), "ends": LINE}
            for name, request in {
                "opening": partial(web.get, f"{path}/opening"),
                "16 slices": partial(web.get, f"{path}/slices", params=seen | {"batch": 2}),
                "a draft": partial(post, f"{path}/draft", params=line),
            }.items():
                _time(f"{len(ct['names'])} slices, {name}", request, pid, 3)
        body = seen | {"size": ct["size"], "planes": opened["planes"]}
        approve = partial(post, f"{path}/approval?version={opened['version']}", json=body)
        _time(f"{LONG_SERIES} slices, an approval", approve, pid, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slide", type=Path, metavar="DATA")
    parser.add_argument("--review", type=Path, metavar="DATA")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "node")
        if options.review:
            time_review(data, options.review / "ct/colon")
        else:
            _prepare(data, Path(scratch, "patient"))
            time_pages(data, options.slide)


if __name__ == "__main__":
    main()
