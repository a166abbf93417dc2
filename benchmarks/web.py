"""The HTTP port, beside Orthanc's DICOMweb: python -m benchmarks.web DATA [ct] [calls] [slide].

`ct` posts series of 50 real slices by STOW-RS to each in turn, and both sync every image. `calls`
times single requests. `slide` posts one instance of 5 GB, and needs twice that on the disk.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median

import httpx

from benchmarks.figures import Figure
from benchmarks.ingest import peak_mb, spread, started, write_series, write_slide
from benchmarks.timing import ECORAD, output, seconds
from dicom_io.network.web import WebArchive
from ecorad_node.demo.run import HOST, free_port

IMAGES, ROUNDS = 50, 7
PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"
PARTS = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=ecorad-boundary'}


@contextmanager
def node(data: Path) -> Iterator[tuple[httpx.Client, int]]:
    token = output(*ECORAD, "token", "add", "bench", "--role", "clinician", "--data", data).strip()
    port, headers = free_port(), {"Authorization": f"Bearer {token}"}
    command = [*ECORAD, "serve", "--data", data, "--port", free_port(), "--console-port", port]
    with started(command, port, ECORAD_QUIET_S="3600") as pid, client(port, headers) as http:
        yield http, pid


def client(port: int, headers: dict[str, str] | None = None) -> httpx.Client:
    return httpx.Client(
        base_url=f"http://{HOST}:{port}", headers=headers, trust_env=False, timeout=60
    )


def ct(data: Path, scratch: Path, ours: httpx.Client) -> Figure:
    port, config = free_port(), scratch / "orthanc.json"
    settings = {"StorageDirectory": str(scratch / "orthanc"), "Plugins": [PLUGIN]}
    config.write_text(json.dumps(settings | {"HttpPort": port, "DicomServerEnabled": False}))
    with started(["/usr/sbin/Orthanc", config], port), client(port) as theirs:
        rates: dict[httpx.Client, list[float]] = {ours: [], theirs: []}
        for turn in range(ROUNDS):
            head = b"--ecorad-boundary\r\nContent-Type: application/dicom\r\n\r\n"
            files = write_series(data, scratch / f"series-{turn}", IMAGES).iterdir()
            body = b"".join(head + x.read_bytes() + b"\r\n" for x in files) + b"--ecorad-boundary--"
            for receiver, found in rates.items():
                start = time.perf_counter()
                answer = receiver.post("/dicom-web/studies", content=body, headers=PARTS)
                while any((scratch / "node/inbox").iterdir()):  # until the index has them all
                    time.sleep(0.005)
                found.append(
                    len(answer.json()["00081199"]["Value"]) / (time.perf_counter() - start)
                )
    print(f"Images a second: node {spread(rates[ours], 0)}, Orthanc {spread(rates[theirs], 0)}")
    ratio = median(rates[ours]) / median(rates[theirs])
    return Figure("STOW-RS beside Orthanc", ratio, "times as fast", least=2)


def beside_orthanc(data: Path, scratch: Path) -> Iterator[Figure]:
    with node(scratch / "node") as (http, _):
        yield ct(data, scratch, http)


def calls(http: httpx.Client) -> None:
    ids = map(str, count())

    def observation() -> httpx.Response:
        content = {
            "resourceType": "Observation",
            "status": "final",
            "code": {"coding": [{"system": "http://loinc.org", "code": "21899-0"}]},
            "subject": {"identifier": {"value": next(ids)}},
            "bodySite": {"text": "colon"},
            "valueCodeableConcept": {"text": "pT3"},
        }
        return http.post("/fhir/Observation", json=content)

    for name, call in {
        "Put a record": lambda: http.put(f"/api/v1/records/{next(ids)}", json={"t_stage": "pT3"}),
        "Get a record": lambda: http.get("/api/v1/records/0"),
        "Post an Observation": observation,
        "Metrics": lambda: http.get("/metrics"),
    }.items():
        call().raise_for_status()
        print(f"{name}: {1000 * seconds(call, 100):.1f} ms")


def slide(data: Path, scratch: Path, http: httpx.Client, pid: int) -> None:
    write_slide(data, path := scratch / "slide.dcm")
    archive = WebArchive(f"{http.base_url.join('/dicom-web')}", http.headers["Authorization"])
    before_mb, taken = peak_mb(pid), seconds(lambda: archive.store(path), 1)
    print(
        f"{path.stat().st_size / 1e9:.2f} GB: {taken:.0f} s. "
        f"The node's peak memory: {before_mb:.0f} MB before, {peak_mb(pid):.0f} MB after."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["ct", "calls", "slide"])
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch, node(Path(scratch, "node")) as (http, pid):
            if part == "ct":
                print(ct(options.data, Path(scratch), http))
            elif part == "calls":
                calls(http)
            elif part == "slide":
                slide(options.data, Path(scratch), http, pid)
            else:
                parser.error(f"{part} is not ct, calls or slide")


if __name__ == "__main__":
    main()
