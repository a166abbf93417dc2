"""The console with 100,000 cases stored: python -m benchmarks.console [--slide DATA].

The cases are those of benchmarks.node, with names. One in 100 lacks its stage, and the newest 2,000
hold the synthetic patient's result. `--slide` then uploads 5 GB, and needs twice that on the disk.
"""

import argparse
import json
import re
import tempfile
from functools import partial
from pathlib import Path

import httpx
from sqlalchemy import Text, cast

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
from ecorad_node.store.folder import open_folder
from ecorad_node.store.schema import cases, reports

CASES, WITH_RESULT = 100_000, 2000
PAGES = {
    "The work list": "/",
    "Its oldest page": "/?before=51",
    "Cases that need a stage": "/?show=needs-stage",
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
    waiting = ["Waiting for: A clinical record with t_stage, n_stage and age."]
    with open_folder(data) as folder, folder.transaction() as db:
        db.execute(cases.update().values(names=" family given" + cast(cases.c.id, Text)))
        db.execute(cases.update().where(cases.c.id % 100 == 0).values(detail=waiting))
        db.execute(reports.update().values(result=brief))
        db.execute(reports.update().where(reports.c.id > CASES - WITH_RESULT).values(result=whole))


def _log_in(client: httpx.Client, data: Path) -> str:
    """Returns the session's CSRF token."""

    def token(path: str) -> str:
        return str(re.findall(r'data-csrf="(\w+)"', client.get(path).text)[0])

    password = (data / "admin-password").read_text().strip()
    client.post("/login", data={"name": "admin", "password": password, "csrf": token("/login")})
    return token("/")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slide", type=Path, metavar="DATA")
    public = parser.parse_args().slide
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "node")
        _prepare(data, Path(scratch, "patient"))
        measure(data, public)


def measure(data: Path, public: Path | None) -> None:
    port = free_port()
    options = ["--data", data, "--port", free_port(), "--console-port", port]
    with (
        started(
            [*ECORAD, "serve", *options, "--send-to", f"PACS@{HOST}:{free_port()}"], port
        ) as pid,
        httpx.Client(base_url=f"http://{HOST}:{port}/console", trust_env=False, timeout=600) as web,
    ):
        csrf = _log_in(web, data)
        requests = {name: partial(web.get, path) for name, path in PAGES.items()}
        for name, text in SEARCHES.items():
            form = {"search": text, "csrf": csrf}
            requests[f"A search that finds {name}"] = partial(web.post, "/", data=form)
        for name, request in requests.items():
            request().raise_for_status()
            print(f"{name}: {1000 * seconds(request, 9):.0f} ms", flush=True)
        if public:
            write_slide(public, slide := data.with_name("slide.dcm"))
            with slide.open("rb") as file:
                answer = web.post("/upload/image", content=file, headers={"X-CSRF-Token": csrf})
            print(f"5 GB uploaded in {answer.raise_for_status().elapsed.total_seconds():.0f} s")
        print(f"The receiving process's peak: {peak_mb(pid):.0f} MB")


if __name__ == "__main__":
    main()
