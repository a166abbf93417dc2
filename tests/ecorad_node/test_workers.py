"""Several processes on one PostgreSQL database."""

import signal

from tests.support.dicom import chain
from tests.support.servers import Archive, Node, Worker
from tests.support.tools import ecorad, wait_for


def test_a_dead_workers_job_moves_and_a_crashed_database_is_outlived(tmp_path, postgresql, patient):
    settings = f'quiet_s = 0.2\nrun_jobs = false\ndatabase = "{postgresql.new_database()}"'
    with Archive(tmp_path) as archive, Node(tmp_path, [archive.address], settings) as node:
        node.send(*patient(1))
        with Worker(node, "first") as first:
            wait_for(lambda: "job started" in first.log.read_text(), every_s=0.005)
            first.kill(signal.SIGSTOP)  # like a lost machine, it closes no connection
            with Worker(node, "second") as second:
                wait_for(lambda: archive.files)
                assert "moves to another" in node.log.read_text()
                assert "Case 1: reported" in wait_for(
                    lambda: node.settle() and second.log.read_text()
                )
                first.kill(signal.SIGCONT)  # and then it comes back, and finishes the same job

                postgresql.crash()
                node.send(*patient(2))
                postgresql.start()
                wait_for(lambda: len(archive.files) == 2)
                assert [case.reports for case in node.settle()] == [1, 1]
    assert len(chain([x for x in archive.reports if x.PatientID == "SYNTHETIC-1"])) == 1


def test_a_worker_refuses_sqlite(stepped):
    assert "PostgreSQL" in ecorad("worker", "--data", stepped.folder.path, status=2).stderr
