"""The cases, the faults, and what must hold afterwards."""

import hashlib
import os
import random
import signal
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydicom import dcmread
from sqlalchemy import select

from dicom_io.reports.content import derived_uid
from ecorad_node import operations
from ecorad_node.clinical import read_clinical
from ecorad_node.demo.slide import draw_slide
from ecorad_node.store import schema
from ecorad_node.store.folder import open_folder
from tests.soak.senders import Senders
from tests.support.dicom import chain, numbers, report_files, texts
from tests.support.patients import HEADER, clinical_row, write_small_patient
from tests.support.servers import Archive, Node, Worker
from tests.support.tools import ecorad, run, wait_for


def _write_cases(folder, count):
    """Every tenth patient shares an id with the next, and every twentieth has a slide."""
    files, early, final, slide = [], [], [], draw_slide()
    for number in range(count):
        shared = number % 10 < 2
        who = f"SYNTHETIC-{number - shared * number % 2}", ("NORTH", "SOUTH")[number % 2] * shared
        own = folder / "sent" / str(number)
        files += write_small_patient(own, number, *who)
        if number % 20 == 2:
            slide.PatientID = who[0]
            for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
                setattr(slide, keyword, derived_uid(keyword, str(number)))
            slide.save_as(own / "slide.dcm", enforce_file_format=True)
            files.append(own / "slide.dcm")
        early += [clinical_row(number, *who, t_stage="pT4b")] * (number % 5 == 0)
        final.append(clinical_row(number, *who))
    for name, rows in (("early", early), ("final", final)):
        (folder / f"{name}.csv").write_text(HEADER + "".join(rows))
    return files


@contextmanager
def _small_disk(path, mib):
    path.mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={mib}m,mode=700", "soak", path)
    try:
        yield
    finally:
        run("umount", "--lazy", path)


def _fill(ballast):
    with suppress(OSError), ballast.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(2**20))


def _descendants(pid):
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                yield from (child, *_descendants(child))


def _kill(victim, chance):
    """The process with its children, the process alone, or its newest child."""
    way, children = (
        chance.choice(["all", "all", "alone", "child"]),
        [*_descendants(victim.process.pid)],
    )
    if way == "child" and children:
        with suppress(ProcessLookupError):
            os.kill(max(children), signal.SIGKILL)
    elif way == "alone":
        victim.process.kill()
        victim.process.wait()
    else:
        victim.kill()


def soak(folder, count, kills, seed, url):
    chance, began = random.Random(seed), time.monotonic()
    files = _write_cases(folder, count)
    chance.shuffle(files)
    records = read_clinical(folder / "final.csv")
    records = read_clinical(folder / "early.csv") + chance.sample(records, count)
    (folder / "archive").mkdir()
    archive = Archive(folder / "archive")
    database = f'database = "{url}"\nrun_jobs = false' if url else ""
    node = Node(folder, [archive.address], f"quiet_s = 1\n{database}")
    everyone = [node, *(Worker(node, f"worker-{n}") for n in range(2 * bool(url)))]
    ballast = node.data / "ballast"

    with ExitStack() as stack:
        stack.enter_context(_small_disk(node.data, 400 + 16 * count))
        stack.callback(lambda: archive.__exit__())
        archive.__enter__()
        for each in everyone:
            stack.enter_context(each)
        senders = stack.enter_context(Senders(node.port, seed))
        opened = stack.enter_context(open_folder(node.data))
        # Most cases are whole well before the last kill, so that their jobs meet kills too.
        files.sort(
            key=lambda x: int(x.relative_to(folder / "sent").parts[0]) + chance.gauss(0, count / 8)
        )
        for turn in range(kills):
            for file in files[turn * len(files) // kills : (turn + 1) * len(files) // kills]:
                senders.queue.put(file)
            some = records[turn * len(records) // kills : (turn + 1) * len(records) // kills]
            operations.save_records(opened, "soak", some)
            if turn % 10 in (1, 3):
                archive.__exit__() if turn % 10 == 1 else archive.__enter__()
            if turn % 10 == 2:
                _fill(ballast)
                senders.queue.put(files[0])  # so that at least one meets the full disk
                refusals = senders.events["out-of-resources answers"]
                wait_for(lambda n=refusals: senders.events["out-of-resources answers"] > n)
            time.sleep(chance.uniform(0.05, 3))
            _kill(chance.choice(everyone), chance)
            ballast.unlink(missing_ok=True)
            for each in everyone:
                if each.process.poll() is not None:
                    each.start()
        archive.__exit__()
        archive.__enter__()
        wait_for(lambda: len(set(senders.acknowledged)) == len(files), 300)
        cases = node.settle(90 + 5 * count)
        _check_images(opened, files)
    reports = _check_reports(folder, cases, archive, count)
    for each in everyone:
        assert "SYNTHETIC" not in each.log.read_text()
    faults = ", ".join(f"{number} {what}" for what, number in senders.events.items())
    return (
        f"Passed in {time.monotonic() - began:.0f} s: {count} cases, {len(files)} images, "
        f"{reports} reports, {kills} kills, {faults}."
    )


def _check_images(folder, files):
    """Each has been acknowledged, so each must be in use, whole."""
    with folder.reading() as db:
        rows = db.execute(select(schema.instances).filter_by(standing="current")).all()
    kept = {row.uid: folder.file(row.file) for row in rows}
    assert len(kept) == len(rows) == len(files)
    for sent in map(dcmread, files):
        path = kept[sent.SOPInstanceUID]
        assert hashlib.sha256(path.read_bytes()).hexdigest() == path.stem
        assert dcmread(path) == sent


def _check_reports(folder, cases, archive, count):
    def patient(report):
        return report.PatientID, report.get("IssuerOfPatientID", "")

    def content(report):
        words = (texts(report, name) for name in ("Conclusion", "Provenance", "Assumption"))
        return report.StudyInstanceUID, numbers(report), *words

    ecorad("analyze", folder / "sent", "--clinical", folder / "final.csv", "--out", folder / "out")
    expected = {patient(x): x for x in map(dcmread, report_files((folder / "out").glob("*/*.dcm")))}
    received = defaultdict(dict)
    for report in archive.reports:
        assert received[patient(report)].setdefault(report.SOPInstanceUID, report) == report
    assert len(cases) == len(expected) == len(received) == count
    for case in cases:
        assert (case.state, case.detail) == ("reported", []), case
        key = case.patient_id, case.issuer
        reports = chain(list(received[key].values()))
        assert (len(reports), reports[-1].SOPInstanceUID) == (case.reports, case.report_uid)
        assert content(reports[-1]) == content(expected[key])
    return sum(case.reports for case in cases)
