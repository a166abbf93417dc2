"""The index of received files."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, Row, exists, func, or_, select

from dicom_io.instances import Instance, Patient, Role
from ecorad_node.errors import NotFoundError
from ecorad_node.rules.identity import count_namesakes
from ecorad_node.store import audit, cases, jobs, names, schema, trash
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Lane, Standing, instances

IS_CURRENT = instances.c.standing == Standing.CURRENT


@dataclass(frozen=True)
class Arrival:
    instance: Instance
    sender: str
    at: float


def index(db: Connection, arrivals: Sequence[Arrival], quiet_s: float) -> None:
    """Enter files that someone has sent."""
    sent = Counter((x["sender"], x["case_id"], x["role"]) for x in enter(db, arrivals, quiet_s))
    for (sender, case_id, role), count in sent.items():
        audit.note(db, sender, "sent", case_id, f"{count} {role}")


def enter(db: Connection, arrivals: Sequence[Arrival], quiet_s: float) -> list[dict[str, Any]]:
    """Enter files that are in place, and make their cases due. Doing so twice does no harm."""
    uids = [each.instance.uid for each in arrivals]
    known = set(db.scalars(select(instances.c.uid).where(instances.c.uid.in_(uids))))
    first_versions: list[dict[str, Any]] = []
    resent: list[dict[str, Any]] = []
    case_of = cache(partial(cases.case_of, db))
    for each in arrivals:
        instance, patient = each.instance, each.instance.patient
        (resent if instance.uid in known else first_versions).append(
            {
                "case_id": None
                if instance.role is Role.OTHER
                else case_of(patient.id, patient.issuer),
                "uid": instance.uid,
                "series_uid": instance.series_uid,
                "role": instance.role,
                "patient": vars(patient),
                "sha256": instance.digest,
                "file": instance.digest,
                "has_pixels": True,
                "sender": each.sender,
                "standing": Standing.CURRENT,
                "received_at": each.at,
            }
        )
        known.add(instance.uid)
    if first_versions:
        db.execute(instances.insert(), first_versions)
    news = first_versions + [row for row in resent if _index_again(db, row)]
    news = [row for row in news if row["case_id"]]
    for by_slide in (False, True):
        if woken := {x["case_id"] for x in news if (x["role"] is Role.SLIDE) == by_slide}:
            _wake(db, woken, by_slide, quiet_s)
    for case_id, name in {(x["case_id"], x["patient"]["name"]) for x in news}:
        names.add(db, case_id, name)
    return first_versions + resent


def _index_again(db: Connection, row: dict[str, Any]) -> bool:
    """Enter a file whose UID is known. Returns whether its case needs to hear of it."""
    same_uid, in_use = instances.c.uid == row["uid"], current(db, row["uid"])
    same_content = same_uid & (instances.c.sha256 == row["sha256"])
    if in_use and in_use.sha256 == row["sha256"]:
        if row["case_id"] and not in_use.case_id:  # a measurement that a rule now marks
            db.execute(instances.update().where(same_content).values(row))
            return True
        # The last version sent counts, so any that came in between is out of date.
        between = instances.update().where(same_uid, instances.c.standing == Standing.PENDING)
        db.execute(between.values(standing=Standing.REPLACED))
        if not in_use.has_pixels:
            replace_file(db, in_use, row["file"], has_pixels=True)
            return True
        trash.add(db, [row["file"]] * (row["file"] != in_use.file))
        if row["role"] is Role.SLIDE:  # it may be one that could not be read
            jobs.retry(db, row["case_id"], Lane.SLIDES)
        return False
    row = row | {"standing": Standing.PENDING if in_use else Standing.CURRENT}
    trash.add(db, db.scalars(select(instances.c.file).where(same_content)).all())
    if not db.execute(instances.update().where(same_content).values(row)).rowcount:
        db.execute(instances.insert(), row)
    return True


def _wake(db: Connection, case_ids: set[int], by_slide: bool, quiet_s: float) -> None:
    which = schema.cases.c.id.in_(case_ids)
    reopened = schema.cases.update().where(which)
    db.execute(reopened.values(received_at=time.time(), swept=False, closed_at=None))
    if by_slide:  # it neither voids nor puts off a report on the CT
        for case_id in case_ids:
            jobs.retry(db, case_id, Lane.SLIDES)
        jobs.schedule(db, which, Lane.REPORT, quiet_s, postpone=False)
    else:
        cases.touch(db, which, quiet_s)


def current(db: Connection, uid: str) -> Row[Any] | None:
    return db.execute(select(instances).where(instances.c.uid == uid, IS_CURRENT)).first()


def rows(db: Connection, case_id: int, standing: Standing) -> list[Row[Any]]:
    """A case's files in the order of their arrival, but for those set aside."""
    return [row for row in all_rows(db, case_id) if row.standing == standing and not row.aside]


def all_rows(db: Connection, case_id: int) -> list[Row[Any]]:
    query = select(instances).where(instances.c.case_id == case_id)
    return list(db.execute(query.order_by(instances.c.received_at, instances.c.id)))


def replace_file(db: Connection, row: Row[Any], file: str, *, has_pixels: bool) -> None:
    """Keep an instance in another form. Reports go on knowing it by its first checksum."""
    update = instances.update().where(instances.c.id == row.id)
    db.execute(update.values(file=file, has_pixels=has_pixels))
    trash.add(db, [row.file])


def series_sizes(db: Connection, uids: Sequence[str]) -> dict[str, tuple[int, int]]:
    """For each series at hand: its number of instances, and of those that have their pixels."""
    with_pixels = func.count().filter(instances.c.has_pixels)
    query = select(instances.c.series_uid, func.count(), with_pixels)
    query = query.where(instances.c.series_uid.in_(uids), IS_CURRENT)
    return {uid: (a, b) for uid, a, b in db.execute(query.group_by(instances.c.series_uid))}


def namesakes(db: Connection, patient_id: str) -> int:
    """How many patients with this id have images. Those whose images have expired still count."""
    case = schema.cases.c
    files = exists().where(instances.c.case_id == case.id, IS_CURRENT)
    images = case.expired | files.where(instances.c.role != Role.MEASUREMENT)
    query = select(case.issuer, images).where(case.patient_id == patient_id, files | case.expired)
    return count_namesakes([(issuer, has_images) for issuer, has_images in db.execute(query)])


def as_instance(folder: Folder, row: Row[Any]) -> Instance:
    return Instance(
        path=folder.file(row.file),
        name=f"{'CT' if row.role == Role.CT else row.role} {row.uid}",
        role=Role(row.role),
        uid=row.uid,
        series_uid=row.series_uid,
        patient=Patient(**row.patient),
        known_digest=row.sha256,
    )


def set_aside(db: Connection, uid: str, aside: bool) -> list[int | None]:
    """Take an instance or a series out of its case, or put it back. Returns each one's case."""
    named = or_(instances.c.uid == uid, instances.c.series_uid == uid)
    update = instances.update().where(named, IS_CURRENT)
    found = db.scalars(update.values(aside=aside).returning(instances.c.case_id)).all()
    if not found:
        raise NotFoundError(f"There is no instance or series with the UID {uid!r}.")
    cases.touch(db, schema.cases.c.id.in_(set(found)))
    return list(found)
