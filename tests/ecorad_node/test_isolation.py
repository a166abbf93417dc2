import os
import sys
from pathlib import Path

import pytest

from ecorad_node.work.isolation import JobError, run_isolated
from tests.support.tools import run, wait_for


def test_a_child_returns_its_value():
    assert run_isolated(60, "os:getpid") != os.getpid()


def test_a_crash_or_a_hang_is_an_error_of_the_job_alone():
    with pytest.raises(JobError, match="status 9"):
        run_isolated(60, "os:_exit", 9)
    with pytest.raises(JobError, match="ran for more than"):
        run_isolated(0.5, "time:sleep", 60)


def test_an_errors_text_is_dropped_since_it_may_hold_a_name():
    with pytest.raises(JobError, match="ValueError") as raised:
        run_isolated(60, "builtins:int", "SYNTHETIC^NAME")
    assert "SYNTHETIC" not in str(raised.value)


def test_a_node_that_is_killed_leaves_no_temporary_folder():
    script = """if True:
        import os
        from ecorad_node.work import isolation
        with isolation.prepared():
            print(os.environ[isolation.SOCKET_FOLDER], flush=True)
            os.kill(os.getpid(), 9)
    """
    folder = Path(run(sys.executable, "-c", script, check=False).stdout.strip())
    assert folder.name.startswith("pymp-")
    assert wait_for(lambda: not folder.exists())
