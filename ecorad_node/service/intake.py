"""The one door for images, whether they come by C-STORE, STOW-RS, a folder or retrieval."""

from collections import Counter
from threading import Lock

from dicom_io.errors import DicomError, NotWantedError
from dicom_io.instances import Instance, Role
from dicom_io.network.peers import Caller
from ecorad_node.errors import NodeError
from ecorad_node.rules.identity import check_storable, require_patient_id
from ecorad_node.service import metrics
from ecorad_node.settings import Settings
from ecorad_node.settings.routing import Action, Rule, first_rule
from ecorad_node.store import audit
from ecorad_node.store.folder import Folder
from ecorad_node.store.inbox import Inbox

MOST_NOTES = 100  # for each turn, so that a port scanner cannot fill the audit trail


def sender_of(caller: Caller) -> str:
    return f"{caller.name}@{caller.host}" if caller.host else caller.name


def admit(instance: Instance, sender: str, settings: Settings) -> Rule | None:
    """Return the rule that fits a file. Raises DicomError if the file is not to be accepted."""
    rule = first_rule(settings.rules, instance, sender)
    if rule and rule.action is Action.REFUSE:
        raise NotWantedError(f"{instance.name}: the rule {rule.name!r} refuses it.")
    if rule and rule.action is Action.DISCARD:
        return rule
    if instance.role is not Role.OTHER:
        require_patient_id(instance)
    keys = instance.patient.id, instance.patient.issuer, instance.uid, instance.series_uid
    try:
        check_storable(instance.name, *keys)
    except NodeError as error:
        raise DicomError(str(error)) from None
    return rule


class Intake:
    def __init__(self, folder: Folder, settings: Settings) -> None:
        self.folder, self.settings, self._inbox = folder, settings, Inbox(folder)
        self._notes: Counter[tuple[str, str, str]] = Counter()
        self._lock = Lock()

    def keep(self, instance: Instance, caller: Caller) -> None:
        """Take a file that lies in `incoming`. When this returns, it may be acknowledged."""
        sender = sender_of(caller)
        rule = admit(instance, sender, self.settings)
        if rule and rule.action is Action.DISCARD:
            instance.path.unlink()
            self._note(sender, "discarded", f"by the rule {rule.name}")
        else:
            self._inbox.put(instance, sender, bool(rule and rule.marks_tumour))
            metrics.RECEIVED.labels(instance.role).inc()

    def refused(self, caller: Caller, cause: str) -> None:
        metrics.REFUSED.inc()
        self._note(sender_of(caller), "was refused", cause)

    def _note(self, sender: str, action: str, detail: str) -> None:
        key = "".join(filter(str.isprintable, sender)), action, detail
        with self._lock:
            crowded = len(self._notes) >= MOST_NOTES and key not in self._notes
            self._notes[("others", action, "") if crowded else key] += 1

    def file_all(self) -> None:
        self._inbox.file_all(self.settings.quiet_s)

    def file_next(self) -> None:
        """One turn of the node's loop: a series is filed in batches, and its end at once."""
        self._inbox.gather()
        self.file_all()

    def write_notes(self) -> None:
        with self._lock:
            notes = self._notes.copy()
        if notes:
            with self.folder.transaction() as db:
                for (sender, action, detail), count in notes.items():
                    audit.note(db, sender, action, detail=f"{count} × {detail}")
            with self._lock:
                self._notes -= notes  # only now, since the database may be away
