"""What is on the disk at each step between a file's arrival and its entry in the database."""

import errno
import os

import pytest

from ecorad_node.store import inbox, schema
from ecorad_node.store.inbox import UNSYNCED, Inbox


@pytest.fixture
def synced(monkeypatch):
    """The inode of everything that is synced, in order."""
    found, fsync = [], os.fsync

    def note(descriptor):
        fsync(descriptor)
        found.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", note)
    return found


def test_a_file_and_its_name_are_synced_before_it_is_acknowledged(stepped, patient, synced):
    image = patient(1)[0]
    synced.clear()
    stepped.receive(image)
    (kept,) = stepped.folder.inbox.iterdir()
    assert synced == [kept.stat().st_ino, kept.parent.stat().st_ino]


def test_a_file_is_not_filed_while_it_is_being_synced(stepped, patient, monkeypatch):
    monkeypatch.setattr(inbox, "sync", lambda _: stepped.intake.file_all())
    stepped.receive(patient(1)[0])
    assert stepped.rows(schema.instances) == []


def test_after_a_power_cut_a_whole_file_is_filed_and_a_torn_one_dropped(stepped, patient):
    images = patient(1)[:3]
    stepped.receive(*images)
    whole, short, holed = (
        each.rename(each.with_suffix(UNSYNCED)) for each in sorted(stepped.folder.inbox.iterdir())
    )
    os.truncate(short, 1000)
    holed.write_bytes(holed.read_bytes()[:-512] + bytes(512))
    Inbox(stepped.folder).file_all(0)
    (row,) = stepped.rows(schema.instances)
    assert stepped.folder.file(row.file).read_bytes() == images[0].read_bytes()
    assert row.sender == "PACS@127.0.0.1"
    assert list(whole.parent.iterdir()) == []


def test_a_link_that_a_failed_try_has_left_is_synced_by_the_next(
    stepped, patient, monkeypatch, synced
):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stepped.receive(patient(1)[0])
    with monkeypatch.context() as patched:
        patched.setattr(inbox, "sync", full)
        with pytest.raises(OSError, match="No space"):
            stepped.intake.file_all()
    synced.clear()
    stepped.intake.file_next()
    (row,) = stepped.rows(schema.instances)
    assert stepped.folder.file(row.file).parent.stat().st_ino in synced
