import os
import sys

from tests.support.tools import run


def test_loading_the_networks_runtime_starts_no_telemetry(tmp_path):
    plain = {
        name: x for name, x in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))
    }
    count_threads = "import os, pathology; print(len(os.listdir('/proc/self/task')))"
    environment = plain | {"HOME": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    assert run(sys.executable, "-c", count_threads, env=environment).stdout == "1\n"
    assert list(tmp_path.iterdir()) == []
