"""Extracts a manifest's patients, and remembers each, so that a stopped run can go on."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from dicom_io.instances import files_under
from ecorad_node import __version__
from ecorad_node.cohort.manifest import FILE_COLUMNS, Entry
from ecorad_node.cohort.patient import Extracted, Options, extract_patient
from ecorad_node.cohort.runners import Crash, run_here, run_on_cluster
from ecorad_node.errors import NodeError
from ecorad_node.files import write_durably

_EXTRACTED = TypeAdapter(Extracted)


def extract(
    entries: Sequence[Entry],
    options: Options,
    cache: Path,
    workers: int | None = None,
    cluster: str | None = None,
) -> Iterator[tuple[int, Extracted]]:
    """Yield each entry's place in the manifest, and its features, as they are done."""
    method, files, jobs = repr((__version__, options, options.definitions())), {}, {}
    for number, entry in enumerate(entries):
        try:
            files[number] = cache / "patients" / f"{_key(entry, method)}.json"
        except (OSError, NodeError) as error:
            cause = (
                f"{error.filename}: {error.strerror}." if isinstance(error, OSError) else str(error)
            )
            yield number, Extracted(problems=[cause])
            continue
        if files[number].exists() and not _lacks_summaries(entry, options.summaries):
            yield number, _EXTRACTED.validate_json(files[number].read_bytes())
        else:
            jobs[number] = partial(
                extract_patient, replace(entry, cells={}), options, cache.absolute()
            )
    if not jobs:
        return
    for number, result in run_on_cluster(jobs, cluster) if cluster else run_here(jobs, workers):
        if isinstance(result, Crash):
            yield number, Extracted(problems=[result.cause])
            continue
        # A problem may pass. Trying again costs little, since each slide is remembered by itself.
        if result.features and not result.problems:
            write_durably(files[number], _EXTRACTED.dump_json(result))
        yield number, result


def _lacks_summaries(entry: Entry, folder: Path | None) -> bool:
    return bool(folder and entry.paths["slides"] and not (folder / entry.summary_name).exists())


def _key(entry: Entry, method: str) -> str:
    """Files count by their size and times: reading them all would take as long as measuring them.

    Of the record, only what chooses the images counts, so that follow-up can be added freely.
    """
    record = entry.record
    identity = (entry.image_id, record.patient_id, record.issuer, record.birth_date)
    digest = hashlib.sha256(
        repr((method, identity, record.surgery_date, record.accession)).encode()
    )
    for column in FILE_COLUMNS:
        for listed in entry.listed(column):
            for path in files_under(listed) if listed.is_dir() else [listed]:
                stat = path.stat()
                facts = (column, str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
                digest.update(repr(facts).encode())
    return digest.hexdigest()
