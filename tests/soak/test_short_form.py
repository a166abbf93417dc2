import sys

from tests.support.tools import absent, run, tool


def test_no_image_is_lost_and_each_case_ends_with_the_right_report():
    """On SQLite. test_workers.py kills a worker and the database on PostgreSQL."""
    if run(tool("unshare"), "--map-root-user", "--mount", "true", check=False).returncode:
        absent("user namespaces, which the full disk needs, are switched off")
    done = run(sys.executable, "-m", "tests.soak", "--cases", 4, "--kills", 3)
    assert done.stdout.startswith("Passed")
