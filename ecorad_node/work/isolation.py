"""Runs a function in a child process, so that a decoder's crash cannot take the node down."""

import multiprocessing
import os
import pkgutil
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, util
from multiprocessing.connection import Connection
from typing import Any

from dicom_io.errors import describe
from ecorad_node.service.logs import configure_logging

JOBS = "ecorad_node.work.child"
SOCKET_FOLDER = "FORKSERVER_SOCKET_FOLDER"  # a variable, by which that process can tidy up

_CONTEXT = multiprocessing.get_context("forkserver")


class JobError(RuntimeError):
    """The child raised, died or hung. The message quotes no patient data, so it may be logged."""


@contextmanager
def prepared() -> Iterator[None]:
    """Begin to load the jobs' libraries, once, in the process that every child is forked from."""
    os.environ[SOCKET_FOLDER] = util.get_temp_dir()
    _CONTEXT.set_forkserver_preload(["ecorad_node.work.preload"])
    forkserver.ensure_running()
    yield
    shutil.rmtree(util.get_temp_dir(), ignore_errors=True)  # the exit that follows runs no handler


def run_isolated(timeout_s: float, function: str, *arguments: Any) -> Any:
    """`function` is `module:name`, so that this process need not load what the child does."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_child, args=(sender, function, arguments), daemon=True)
    with receiver:
        with sender:
            child.start()
        try:
            if not receiver.poll(timeout_s):
                raise JobError(f"it ran for more than {timeout_s:g} s")
            failure, value = receiver.recv()
        except EOFError:
            child.join()
            raise JobError(f"its process ended with status {child.exitcode}") from None
        finally:
            child.kill()
            child.join()
    if failure:
        raise JobError(failure)
    return value


def _child(sender: Connection, function: str, arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the node's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    configure_logging()
    try:
        sender.send((None, pkgutil.resolve_name(function)(*arguments)))
    except Exception as error:  # noqa: BLE001 (the parent decides what follows)
        sender.send((describe(error), None))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
