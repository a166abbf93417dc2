"""Stores what a message says: all of it, or nothing."""

from dataclasses import replace
from itertools import chain

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from ecorad_node import operations
from ecorad_node.fhir.errors import AmbiguousPatientError
from ecorad_node.fhir.history import Staging
from ecorad_node.fhir.merge import merge
from ecorad_node.fhir.messages import Message, Stated
from ecorad_node.rules.identity import check_storable, record_for
from ecorad_node.store import audit, records, schema
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import cases, stagings
from nomogram import Record

_HISTORY = TypeAdapter(list[Staging])


def take(folder: Folder, actor: str, message: Message) -> list[str]:
    """Returns what the sender should be warned of."""
    with folder.transaction() as db:
        found = [_take(db, actor, *key, stated) for key, stated in message.patients.items()]
    return list(dict.fromkeys(chain(message.warnings, *found)))


def _take(db: Connection, actor: str, patient_id: str, issuer: str, stated: Stated) -> list[str]:
    check_storable("The subject", patient_id, issuer)
    known = records.with_id(db, patient_id)
    imaged = set(db.scalars(select(cases.c.issuer).where(cases.c.patient_id == patient_id)))
    issuers = imaged | {each.issuer for each in known if each.issuer}
    if not issuer:
        if len(issuers) > 1:
            raise AmbiguousPatientError(
                f"{len(issuers)} patients have this id. Give the identifier's system or assigner."
            )
        issuer = next(iter(issuers), "")
    # The record now in force, which may name no issuer: its exclusions must not get lost.
    held = record_for(issuer, known, len(issuers | {issuer}))
    if not (held or stated.sites or issuer in imaged):
        return ["A retraction is for a patient whom the node does not know."]
    history, saved_at = list[Staging](), 0.0
    if held:
        key = {"patient_id": patient_id, "issuer": held.issuer}
        saved_at = db.execute(select(schema.records.c.imported_at).filter_by(**key)).scalar_one()
        for each in dict.fromkeys((held.issuer, issuer)):
            content = db.scalar(select(stagings.c.content).filter_by(**key | {"issuer": each}))
            history += (x for x in _HISTORY.validate_json(content or "[]") if x not in history)

    merged = merge(replace(held or Record(patient_id), issuer=issuer), saved_at, history, stated)
    key = {"patient_id": patient_id, "issuer": issuer}
    db.execute(stagings.delete().filter_by(**key))
    db.execute(stagings.insert().values(**key, content=_HISTORY.dump_json(merged.history).decode()))
    audit.note(
        db, actor, "sent stage", detail=f"{len(stated.stagings)} by FHIR", patient_id=patient_id
    )
    operations.save_record(db, actor, merged.record)
    elsewhere = "The images with this id have another issuer, or none. See the node's fhir_issuers."
    return merged.warnings + [elsewhere] * bool(imaged and issuer not in imaged)
