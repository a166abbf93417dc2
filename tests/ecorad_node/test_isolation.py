import os

import pytest

from ecorad_node.work.isolation import JobError, run_isolated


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
