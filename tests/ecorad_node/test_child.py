"""What a job's own process makes of a fault. No test here starts one."""

import errno

import pytest

from ecorad_node.errors import DatabaseUnavailableError
from ecorad_node.store.schema import Lane
from ecorad_node.work import child


@pytest.fixture
def run(stepped, patient, monkeypatch):
    """Runs a job that raises this on case 1."""
    stepped.receive(patient(1)[0])
    stepped.work()

    def with_fault(error, lane=Lane.REPORT, case_id=1):
        def job(*_):
            raise error

        monkeypatch.setitem(child.JOBS, lane, job)
        return child.run(stepped.folder.path, lane, case_id)

    return with_fault


def test_a_full_disk_or_a_lost_database_postpones_a_job_and_any_other_fault_fails_it(run):
    assert run(OSError(errno.ENOSPC, "")) is run(OSError(errno.EDQUOT, "")) is None
    assert run(DatabaseUnavailableError("")) is None
    with pytest.raises(PermissionError):
        run(OSError(errno.EACCES, ""))


def test_a_slow_job_gives_way_and_leaves_nothing_of_a_case_that_was_erased(
    run, stepped, monkeypatch
):
    monkeypatch.setattr("os.nice", (lowered := []).append)
    stepped.folder.features(2).mkdir()
    assert run(KeyError(), Lane.SLIDES, case_id=2) == "it has been erased meanwhile"
    assert not stepped.folder.features(2).exists()
    assert lowered == [5]
