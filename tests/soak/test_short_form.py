import sys

import pytest

from tests.support.tools import absent, run, tool


@pytest.mark.parametrize("database", [(), ("--postgresql",)], ids=["sqlite", "postgresql"])
def test_no_image_is_lost_and_each_case_ends_with_the_right_report(database):
    if run(tool("unshare"), "--map-root-user", "--mount", "true", check=False).returncode:
        absent("user namespaces, which the full disk needs, are switched off")
    done = run(sys.executable, "-m", "tests.soak", "--cases", 4, "--kills", 3, *database)
    assert done.stdout.startswith("Passed")
