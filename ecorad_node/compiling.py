"""Numba compiles the kernels on first use. This says so, and sees that the result can be kept."""

import logging
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

PACKAGES = ("ecorad", "nomogram", "pathology")


def announce() -> None:
    """Numba calls this through an entry point, so it serves every process and the Python calls."""
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, compilation: Any) -> None:
            module = compilation.data["dispatcher"].py_func.__module__ or ""
            if module.partition(".")[0] in PACKAGES and not self.has_spoken:
                self.has_spoken = True
                logging.getLogger(__name__).warning(
                    "Compiling for this machine, which can take a minute. Later runs reuse it."
                )

        def on_end(self, compilation: Any) -> None:
            pass

    event.register("numba:compile", Announcer())  # not raised for a kernel that is in the cache


def provide_cache() -> None:
    """Numba writes beside the code, or else in the user's cache. With neither, it fails to load."""
    own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    usual = Path(__file__).with_name("__pycache__"), own / "numba"
    if os.environ.get("NUMBA_CACHE_DIR") or any(map(_can_write, usual)):
        return
    with suppress(OSError):  # most commands need no kernel
        folder = Path(tempfile.gettempdir(), f"ecorad-kernels-{os.getuid()}")
        with suppress(FileExistsError):
            folder.mkdir(0o700)
        # What lies there is run, so no one else may have had a hand in it.
        found = folder.lstat()
        is_private = (found.st_uid, found.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700)
        os.environ["NUMBA_CACHE_DIR"] = str(folder) if is_private else tempfile.mkdtemp()


def _can_write(folder: Path) -> bool:
    nearest = next(x for x in (folder, *folder.absolute().parents) if os.access(x, os.F_OK))
    return os.access(nearest, os.W_OK | os.X_OK)
