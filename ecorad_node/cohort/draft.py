"""Drafts a manifest from a folder of DICOM files, or from a node's data folder."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from sqlalchemy import select

from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Role, dicom_files, read_instance
from ecorad_node.case import Case
from ecorad_node.cohort.manifest import LIST_SUFFIX
from ecorad_node.cohort.table import write_table
from ecorad_node.errors import HoldError, NodeError
from ecorad_node.files import write_durably
from ecorad_node.remarks import Remarks
from ecorad_node.rules.identity import record_for, require_patient_id
from ecorad_node.rules.tumour import choose_tumour
from ecorad_node.settings import Settings
from ecorad_node.store.folder import is_data_folder, open_folder
from ecorad_node.store.schema import LIVING, Standing, cases
from ecorad_node.work.snapshot import Snapshot
from nomogram import Record
from nomogram.cohort import refuse_repeats
from nomogram.records import OUTCOMES, REQUIRED, records_of
from nomogram.rows import column_key
from nomogram.staging import Category
from nomogram.tables import read_table

COLUMNS = {Role.CT: "ct", Role.OUTLINE: "outline", Role.SLIDE: "slides"}
MOST_IN_A_CELL = 4

Patient = tuple[str, str]
Cells = dict[str, str]


@dataclass
class _Found:
    files: dict[Patient, dict[Role, list[Path]]]
    cells: dict[Patient, Cells]


def draft(source: Path, out: Path, clinical: Path | None, tell: Callable[[str], None]) -> int:
    """Write the manifest, and return how many patients it has. `tell` hears what is left out."""
    if out.exists():
        raise NodeError(
            f"{out}: it is already there, and may hold your work. Choose another --out."
        )
    rows = read_table(clinical, ("patient_id",)) if clinical else []
    refuse_repeats(rows)
    known = defaultdict(list)
    for row, record in zip(rows, records_of(rows, outcomes=True), strict=True):
        known[record.patient_id].append((record, row))

    found = _Found(defaultdict(lambda: defaultdict(list)), defaultdict(dict))
    from_node = is_data_folder(source)
    (_read_node if from_node else _read_folder)(source.absolute(), found, tell)
    if not found.files:
        raise NodeError(f"{source}: there is no CT, outline or slide here.")
    namesakes = Counter(patient_id for patient_id, _ in found.files)
    own = {} if from_node else _own_folders(source.absolute(), found)
    lines = []
    for number, patient in enumerate(sorted(found.files), 1):
        patient_id, issuer = patient
        cells = {"patient_id": patient_id, "issuer": issuer}
        for role, column in COLUMNS.items():
            paths = found.files[patient][role]
            paths = list(
                dict.fromkeys(
                    x.parent if own.get(x.parent) and role is not Role.OUTLINE else x for x in paths
                )
            )
            cells[column] = _cell(paths, out, f"{number}-{column}")
        cells |= (
            dict.fromkeys([*REQUIRED[1:], "surgery_date", *OUTCOMES], "") | found.cells[patient]
        )
        candidates = known[patient_id]
        if fitting := record_for(issuer, [x for x, _ in candidates], namesakes[patient_id]):
            row = next(row for record, row in candidates if record is fitting)
            names = {column_key(name): name for name in cells}
            given = {names.get(column_key(x), x): row.portable(x) for x in row.table.headers}
            cells |= {
                x: y
                for x, y in given.items()
                if x and (y or x not in cells) and x not in COLUMNS.values()
            }
        elif clinical:
            tell(f"{patient_id}: {clinical} has no row for this patient.")
        lines.append(cells)
    if absent := known.keys() - namesakes.keys():
        tell(f"{len(absent)} patients of {clinical}, such as {min(absent)}, have no images here.")
    write_table(out, lines)
    return len(lines)


def _read_folder(source: Path, found: _Found, tell: Callable[[str], None]) -> None:
    for path in dicom_files([source]):
        try:
            if (instance := read_instance(path)).role is not Role.OTHER:
                require_patient_id(instance)
                found.files[instance.patient.id, instance.patient.issuer][instance.role].append(
                    path
                )
        except DicomError as error:
            tell(str(error))


def _read_node(source: Path, found: _Found, tell: Callable[[str], None]) -> None:
    """The files in use, so that what an operator has set aside stays out."""
    with open_folder(source) as folder:
        with folder.reading() as db:
            everyone = db.execute(select(cases).where(LIVING)).all()
        for case in everyone:
            seen = Snapshot.of(folder, case.id, Settings.model_construct())
            rows = [x for x in seen.files if x.standing == Standing.CURRENT and not x.aside]
            if case.withdrawn_because:
                tell(f"{case.patient_id}: left out, because the result is withdrawn.")
                continue
            if not all(row.has_pixels for row in rows):
                tell(f"{case.patient_id}: left out, because it is closed. Use `cohort export`.")
                continue
            patient = case.patient_id, case.issuer
            for each in _listed(seen.case):
                found.files[patient][each.role].append(each.path)
            if record := seen.case.record:
                found.cells[patient] = dict(_record_cells(record))


def _listed(case: Case) -> list[Instance]:
    """A manifest knows of no approval or ruling, so after one it gets just the chosen outline."""
    outlines = [x for x in case.instances if x.role is Role.OUTLINE]
    if case.passed_over or case.aside:
        outlines = []  # while the case is held, any of them could be one that is ruled out
        with suppress(HoldError):
            outlines = [x.segment.outline for x in [choose_tumour(case, Remarks())] if x]
    return [*(x for x in case.instances if x.role in (Role.CT, Role.SLIDE)), *outlines]


def _record_cells(record: Record) -> Iterator[tuple[str, str]]:
    for name in (each.name for each in fields(record)[2:]):
        match value := getattr(record, name):
            case None | dict():
                pass
            case Category():
                yield name, value.label
            case bool():
                yield name, "yes" if value else "no"
            case float():
                yield name, f"{100 * value:g}%" if name == "immune_score" else f"{value:g}"
            case _:
                yield name, str(value)


def _own_folders(source: Path, found: _Found) -> dict[Path, bool]:
    """Whether each folder, with all below it, holds one patient's files alone."""
    owners = defaultdict(set)
    for patient, roles in found.files.items():
        for folder in {path.parent for paths in roles.values() for path in paths}:
            for each in (folder, *folder.parents):
                owners[each].add(patient)
    return {folder: len(x) == 1 and folder.is_relative_to(source) for folder, x in owners.items()}


def _cell(paths: Sequence[Path], manifest: Path, name: str) -> str:
    """Many files, or ones whose names a cell cannot hold, go into a list beside the manifest."""
    folder = manifest.resolve().parent
    names = [os.path.relpath(path.resolve(), folder) for path in paths]
    if len(names) <= MOST_IN_A_CELL and not any(
        set(x) & set("|;\\") or x[0] in "=+-@" for x in names
    ):
        return "|".join(names)
    listing = folder / f"{manifest.stem}-files" / f"{name}{LIST_SUFFIX}"
    write_durably(listing, "".join(f"../{each}\n" for each in names).encode())
    return f"./{listing.relative_to(folder)}"
